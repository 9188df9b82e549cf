"""The worker that stands in for a GPU: it applies the mask, checks drafts and hands back tokens."""

import dataclasses
import time
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from vllm import SamplingParams
from vllm.config import VllmConfig
from vllm.v1.core.sched.output import GrammarOutput, SchedulerOutput
from vllm.v1.outputs import (
    EMPTY_MODEL_RUNNER_OUTPUT,
    AsyncModelRunnerOutput,
    DraftTokenIds,
    LogprobsLists,
    ModelRunnerOutput,
)
from vllm.v1.worker.worker_base import CompilationTimes

from hermes_xml.server.cpu.sequence import MaskRow, TokenSource, allows, suffix_drafts, unpack
from hermes_xml.server.drafts import corrections_in
from hermes_xml.server.instructions import instructions_of
from hermes_xml.server.worker.overrides import ALLOWED, with_overrides


class ThinkingBudget:
    """Counts the tokens since the last opener, the prompt's too, and forces the closer when they reach the budget."""

    def __init__(self, budget: int, opener: list[int], closer: list[int], prompt: list[int]) -> None:
        self._budget, self._opener, self._closer = budget, opener, closer
        self._tail: list[int] = []
        self._spent: int | None = None
        for token in prompt:
            self.accept(token)
        if self._spent is not None:
            self._spent = min(self._spent, budget)

    def forced_token(self) -> int | None:
        if self._spent is None or self._spent < self._budget:
            return None
        return self._closer[self._spent - self._budget]

    def accept(self, token: int) -> None:
        self._tail = [*self._tail[-len(self._opener) - len(self._closer) :], token]
        if self._tail[-len(self._closer) :] == self._closer:
            self._spent = None
        elif self._tail[-len(self._opener) :] == self._opener:
            self._spent = 0
        elif self._spent is not None:
            self._spent += 1


_WANTS_INDEX = any(field.name == "req_id_to_index" for field in dataclasses.fields(ModelRunnerOutput))


class _Sampled(NamedTuple):
    """One request's share of a step."""

    tokens: list[int]
    logprobs: list[NDArray[np.float32]]
    forbidden: list[int]
    """For each token, the top token that the mask forbade in its place, or `ALLOWED`."""


@dataclasses.dataclass
class _RunningRequest:
    """What the worker keeps of a request between steps."""

    source: TokenSource
    budget: ThinkingBudget | None
    top_logprobs: int | None
    tokens: list[int]
    """The prompt and the output so far."""
    watched: bool
    """The API server wants to hear where the mask overrode the model."""
    drafts: list[int] = dataclasses.field(default_factory=list)

    def step(self, masks: list[MaskRow | None]) -> _Sampled:
        """Sample a token for each mask until one differs from its draft."""
        tokens, logprobs, forbidden = sampled = _Sampled([], [], [])
        for position, mask in enumerate(masks):
            drafts = self.drafts[position : len(masks) - 1]
            token = self.source.choose(mask, drafts)
            if self.top_logprobs is not None:
                logprobs.append(_after_mask(self.source.logprobs(), mask))
            if self.watched and mask is not None:
                top = self.source.top_token()
                forbidden.append(ALLOWED if allows(mask, top) else top)
            forced = None if self.budget is None else self.budget.forced_token()
            if forced is not None:
                token = forced
            if self.budget is not None:
                self.budget.accept(token)
            self.source.accept(token, forced is not None)
            tokens.append(token)
            if drafts[:1] != [token]:
                break
        self.tokens += tokens
        return sampled


def _after_mask(logprobs: NDArray[np.float32], mask: MaskRow | None) -> NDArray[np.float32]:
    """vLLM masks the logits before it takes their logprobs."""
    if mask is None:
        return logprobs
    row = torch.from_numpy(np.where(unpack(mask, len(logprobs)), logprobs, -np.inf))
    return np.asarray(row.log_softmax(-1), dtype=np.float32)


class _PendingOutput(AsyncModelRunnerOutput):  # type: ignore[misc]
    """Output that is collected later, as a GPU's is. Without it vLLM 0.20 never overlaps steps or sees a draft."""

    def __init__(self, output: ModelRunnerOutput, ready_at: float) -> None:
        self._output, self._ready_at = output, ready_at

    def get_output(self) -> ModelRunnerOutput:
        time.sleep(max(0.0, self._ready_at - time.monotonic()))
        return self._output

    def get_kv_connector_output(self) -> None:
        return None


class CpuWorker:
    """A subclass may supply another model through `load_model` and `open_source`, and a pace in `step_seconds`."""

    step_seconds = 0.0
    """The least time that a forward pass takes. As on a GPU, the engine works on meanwhile."""

    def __init__(self, vllm_config: VllmConfig, **_: object) -> None:
        self.config = vllm_config
        speculation = vllm_config.speculative_config
        self.draft_count: int = speculation.num_speculative_tokens if speculation else 0
        self.drafts_by_suffix = bool(speculation and speculation.method == "suffix")  # Our method is based on it.
        self._requests: dict[str, _RunningRequest] = {}
        self._widths: dict[str, int] = {}
        self._drafts: dict[str, list[int]] = {}
        self._busy_until = 0.0

    def load_model(self, **_: object) -> None:
        from hermes_xml.server.cpu.model import Model

        # vLLM's API server and engine need a core too, and torch's threads spin while they wait for one.
        torch.set_num_threads(max(1, torch.get_num_threads() - 1))
        self._model = Model(self.config.model_config)

    def open_source(self, prompt: list[int], params: SamplingParams) -> TokenSource:
        from hermes_xml.server.cpu.model import ModelSource

        return ModelSource(self._model, prompt, params)

    def execute_model(self, scheduled: SchedulerOutput) -> ModelRunnerOutput | None:
        started = time.monotonic()
        for request_id in scheduled.finished_req_ids:
            self._requests.pop(request_id, None)
        for new in scheduled.scheduled_new_reqs:
            prompt, params = list(new.prompt_token_ids), new.sampling_params
            source, budget = self.open_source(prompt, params), self._budget(prompt, params)
            self._requests[new.req_id] = _RunningRequest(
                source, budget, params.logprobs, list(prompt), instructions_of(params).reports_overrides
            )
        if not scheduled.total_num_scheduled_tokens:
            return EMPTY_MODEL_RUNNER_OUTPUT
        for name, correction in corrections_in(scheduled).items():
            request = self._requests[name]
            request.drafts = self._drafts[name] = correction.apply(request.tokens, request.drafts)
        drafts = scheduled.scheduled_spec_decode_tokens
        self._widths = {name: len(drafts.get(name, ())) + 1 for name in scheduled.num_scheduled_tokens}
        self._busy_until = max(self._busy_until, started) + self.step_seconds
        return None

    def sample_tokens(self, grammar_output: GrammarOutput | None) -> ModelRunnerOutput | AsyncModelRunnerOutput:
        # A mask that comes after the forward pass has ended holds up this step and all that follow.
        self._busy_until = max(self._busy_until, time.monotonic())
        masks = self._masks(grammar_output)
        steps, self._drafts = [], {}
        for name, width in self._widths.items():
            request = self._requests[name]
            steps.append(request.step(masks.get(name) or [None] * width))
            if self.draft_count:
                request.drafts = self._drafts[name] = self._own_drafts(request)

        names = list(self._widths)
        index = {"req_id_to_index": {name: row for row, name in enumerate(names)}} if _WANTS_INDEX else {}
        counts = [count for name in names if (count := self._requests[name].top_logprobs) is not None]
        logprobs = _logprob_table(steps, counts) if counts else None
        tokens = [step.tokens for step in steps]
        output = ModelRunnerOutput(req_ids=names, sampled_token_ids=tokens, logprobs=logprobs, **index)
        output = with_overrides(output, {name: step.forbidden for name, step in zip(names, steps, strict=True)})
        pending = _PendingOutput(output, self._busy_until)
        return pending if self.config.scheduler_config.async_scheduling else pending.get_output()

    def take_draft_token_ids(self) -> DraftTokenIds:
        return DraftTokenIds(list(self._drafts), [list(drafts) for drafts in self._drafts.values()])

    def _own_drafts(self, request: _RunningRequest) -> list[int]:
        if self.drafts_by_suffix:
            return suffix_drafts(request.tokens, self.draft_count)
        return request.source.draft(self.draft_count)

    def _masks(self, grammar_output: GrammarOutput | None) -> dict[str, list[MaskRow | None]]:
        if grammar_output is None:
            return {}
        names, rows = grammar_output.structured_output_request_ids, grammar_output.grammar_bitmask
        padded = len(rows) == len(names) * (self.draft_count + 1)  # from 0.33, each request's rows are padded
        masks, row = {}, 0
        for name in names:
            masks[name] = list(rows[row : row + self._widths[name]])
            row += self.draft_count + 1 if padded else self._widths[name]
        return masks

    def _budget(self, prompt: list[int], params: SamplingParams) -> ThinkingBudget | None:
        tags, budget = self.config.reasoning_config, params.thinking_token_budget
        if budget is None or budget < 0 or tags is None or not tags.enabled:
            return None
        return ThinkingBudget(budget, tags.reasoning_start_token_ids, tags.reasoning_end_token_ids, prompt)

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBNHC"]

    def get_kv_cache_spec(self) -> dict[str, object]:
        """No layers, so the scheduler allocates no blocks and never preempts."""
        return {}

    get_kv_cache_layer_configs = get_kv_cache_spec

    def supports_draft_weight_updates(self) -> bool:
        return False

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(0.0, 0.0)

    def _nothing_to_do(self, *_: object, **__: object) -> None:
        return None

    init_device = initialize_from_config = initialize_cache = check_health = shutdown = _nothing_to_do
    reset_mm_cache = reset_encoder_cache = execute_dummy_batch = synchronize_device = _nothing_to_do
    set_kv_cache_layout = get_kv_connector_handshake_metadata = disable_extensible_kv_cache = _nothing_to_do


def _logprob_table(steps: list[_Sampled], counts: list[int]) -> LogprobsLists:
    """A row for each token of the requests that asked: the sampled token, then the likeliest ones."""
    ids, values, ranks, starts = [], [], [], [0]
    for step in steps:
        for token, row in zip(step.tokens, step.logprobs, strict=False):
            count = len(row) if min(counts) < 0 else min(max(counts), len(row))
            columns = [token, *torch.from_numpy(row).topk(count).indices.tolist()]
            ids.append(columns)
            values.append(row[columns])
            ranks.append(int((row > row[token]).sum()) + 1)
        starts.append(len(ids))
    return LogprobsLists(np.array(ids), np.array(values), np.array(ranks), starts)
