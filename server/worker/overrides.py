"""In a worker: note each row of logits whose top token the mask forbade. It is plain torch, and waits for no device."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, NamedTuple

import torch
from vllm.v1.outputs import AsyncModelRunnerOutput, ModelRunnerOutput

from hermes_xml.server.log import breaker
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import MODEL_RUNNER, is_loaded

if TYPE_CHECKING:
    from vllm.v1.worker.gpu.input_batch import InputBatch

LOSS = "overrides and closed reasoning are not reported"

ALLOWED = -1
"""In place of a top token that the mask allowed."""

Overrides = dict[int, int]
"""The forbidden top token, by its position among the tokens that a request got in this step."""


@dataclasses.dataclass
class OutputWithOverrides(ModelRunnerOutput):  # type: ignore[misc]
    """A subclass, since vLLM's class may have slots. Pickle carries it from a worker's process."""

    overrides: dict[str, Overrides] = dataclasses.field(default_factory=dict)
    """An entry for each request whose logits were seen."""


def with_overrides(output: ModelRunnerOutput, forbidden: Mapping[str, Sequence[int]]) -> OutputWithOverrides:
    """`forbidden` has an entry for each of a request's rows of logits. Rows past a rejected draft do not count."""
    overrides: dict[str, Overrides] = {}
    for name, tokens in zip(output.req_ids, output.sampled_token_ids, strict=False):
        if name in forbidden:
            accepted = forbidden[name][: len(tokens)]
            overrides[name] = {position: token for position, token in enumerate(accepted) if token != ALLOWED}
    fields = {field.name: getattr(output, field.name) for field in dataclasses.fields(output) if field.init}
    return OutputWithOverrides(**fields, overrides=overrides)


class _Measure(NamedTuple):
    """One step's findings. The tensors are on the host once the step's tokens are."""

    forbidden: torch.Tensor
    names: list[str]
    first_rows: torch.Tensor
    """The first row of each request, and the end of the last."""

    def with_overrides(self, output: ModelRunnerOutput) -> OutputWithOverrides:
        tokens, rows = self.forbidden.tolist(), self.first_rows.tolist()
        return with_overrides(output, {name: tokens[rows[i] : rows[i + 1]] for i, name in enumerate(self.names)})


Layout = Callable[[], tuple[Sequence[str], torch.Tensor]]
"""Gives a batch's requests and their `first_rows`."""

_last_measure: _Measure | None = None


def apply_and_measure(apply_mask: Callable[[], None], logits: torch.Tensor, layout: Layout) -> None:
    """`apply_mask` changes `logits` in place."""
    global _last_measure
    top = breaker.run(lambda: logits.argmax(-1))
    apply_mask()
    _last_measure = breaker.run(_measure, top, logits, layout)


def _measure(top: torch.Tensor, masked: torch.Tensor, layout: Layout) -> _Measure:
    refused = masked.gather(1, top[:, None])[:, 0].isneginf()
    names, first_rows = layout()
    return _Measure(_to_host(top.masked_fill(~refused, ALLOWED)), list(names), _to_host(first_rows))


def _take_measure() -> _Measure | None:
    global _last_measure
    measure, _last_measure = _last_measure, None
    return measure


def _to_host(tensor: torch.Tensor) -> torch.Tensor:
    # The copy is queued before the sampler, whose tokens vLLM waits for anyway.
    return tensor.to("cpu", non_blocking=True, copy=True)


def report_with_sampled_tokens(sample_tokens: Function) -> Function:
    """Wrap a model runner's `sample_tokens`, in which it applies the mask."""

    @wraps(sample_tokens)
    def sample_and_report(*args: object, **kwargs: object) -> object:
        _take_measure()  # one from a step that was under way when the patches were applied
        output = sample_tokens(*args, **kwargs)
        measure = _take_measure()
        if measure is None or output is None:
            return output
        if isinstance(output, AsyncModelRunnerOutput):
            return breaker.run(_AsyncOutputWithOverrides, output, measure) or output
        return breaker.run(measure.with_overrides, output) or output

    return sample_and_report


class _AsyncOutputWithOverrides(AsyncModelRunnerOutput):  # type: ignore[misc]
    """Stands for an output whose tokens are still on the device."""

    def __init__(self, pending: AsyncModelRunnerOutput, measure: _Measure) -> None:
        self._pending, self._measure = pending, measure

    def get_output(self) -> ModelRunnerOutput:
        output = self._pending.get_output()
        return breaker.run(self._measure.with_overrides, output) or output

    def get_kv_connector_output(self) -> object:
        return self._pending.get_kv_connector_output()

    def __getattr__(self, name: str) -> object:
        return getattr(self._pending, name)


@patch(
    "vllm.v1.worker.gpu.structured_outputs:StructuredOutputsWorker.apply_grammar_bitmask",
    takes=("logits", "input_batch"),
    stage="worker",
    needed=lambda: is_loaded(MODEL_RUNNER),
    vital=False,
    loss=LOSS,
)
def _measure_around_mask(apply: Function) -> Function:
    @wraps(apply)
    def apply_grammar_bitmask(
        self: object, logits: torch.Tensor, input_batch: InputBatch, *args: object, **kwargs: object
    ) -> None:
        apply_and_measure(
            lambda: apply(self, logits, input_batch, *args, **kwargs),
            logits,
            lambda: (input_batch.req_ids, input_batch.cu_num_logits),
        )

    return apply_grammar_bitmask


@patch(
    f"{MODEL_RUNNER}.sample_tokens",
    stage="worker",
    needed=lambda: is_loaded(MODEL_RUNNER),
    vital=False,
    loss=LOSS,
)
def _report_overrides(sample_tokens: Function) -> Function:
    return report_with_sampled_tokens(sample_tokens)
