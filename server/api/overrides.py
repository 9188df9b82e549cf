"""In the API server: take the overrides off the engine's outputs, and find each one's place in the text.

vLLM's own detokenizer says where a token's text begins. So a place is right for a token that holds part of a
character, and it reaches the parser before the text does, however long a stop string holds that back.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import wraps
from typing import TYPE_CHECKING

from hermes_xml.parsing import ForcedClose, Override
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.routes import RequestError
from hermes_xml.server.api.choice import ChoiceReader
from hermes_xml.server.api.context import context_by_id
from hermes_xml.server.api.plan import Plan, Splitter
from hermes_xml.server.engine.overrides import CARRIER_KEY, IN_ENGINE, StepReport
from hermes_xml.server.instructions import ReportLevel
from hermes_xml.server.log import breaker
from hermes_xml.server.patch import Function, is_patched, patch
from hermes_xml.server.vllm_types import Detokenizer, Tokenizer
from hermes_xml.server.worker.overrides import LOSS

if TYPE_CHECKING:
    from vllm.config import VllmConfig
    from vllm.v1.engine import EngineCoreOutput
    from vllm.v1.engine.output_processor import OutputProcessor

IN_API = "overrides in the API server"
_PROCESSOR = "vllm.v1.engine.output_processor:OutputProcessor"
_DETOKENIZER = "vllm.v1.engine.detokenizer:BaseIncrementalDetokenizer"


@patch(
    f"{_PROCESSOR}.process_outputs",
    takes=("engine_core_outputs",),
    uses=(f"{_PROCESSOR}.request_states", f"{_DETOKENIZER}.decode_next", f"{_DETOKENIZER}.output_text"),
    provides=IN_API,
    vital=False,
    loss=LOSS,
)
def _receive_overrides(process: Function) -> Function:
    @wraps(process)
    def process_outputs(
        processor: OutputProcessor, engine_core_outputs: Sequence[EngineCoreOutput], *args: object, **kwargs: object
    ) -> object:
        steps = [
            breaker.run(_take_report, processor, output)
            for output in engine_core_outputs
            if CARRIER_KEY in (output.kv_transfer_params or ())
        ]
        processed = process(processor, engine_core_outputs, *args, **kwargs)
        for step in filter(None, steps):
            breaker.run(step.deliver)
        return processed

    return process_outputs


def _take_report(processor: OutputProcessor, output: EngineCoreOutput) -> _OverriddenStep | None:
    """vLLM puts the field that carries it into the reply, so leave that as the scheduler made it."""
    report = StepReport(*output.kv_transfer_params.pop(CARRIER_KEY))
    output.kv_transfer_params = output.kv_transfer_params or None
    state, context = processor.request_states.get(output.request_id), context_by_id(report.context_id)
    if state is None or context is None:  # the request was aborted
        return None
    choice = context.choice(state.request_index if report.answers_choice is None else report.answers_choice)
    token_count = len(output.new_token_ids)
    if report.wanted or report.forced:
        return _OverriddenStep(report, choice, token_count, state.detokenizer, processor.tokenizer)
    choice.watched_tokens += token_count if report.was_watched else 0
    return None


class _OverriddenStep:
    """Follows one request's detokenizer through the tokens of one step."""

    def __init__(
        self, report: StepReport, choice: ChoiceReader, token_count: int, detokenizer: Detokenizer, tokenizer: Tokenizer
    ) -> None:
        self._report, self._choice, self._token_count = report, choice, token_count
        self._detokenizer, self._tokenizer = detokenizer, tokenizer
        self._first_index = detokenizer.num_output_tokens()
        self._offsets = [len(detokenizer.output_text)]  # where each token begins
        self._decode_next = detokenizer.decode_next
        detokenizer.decode_next = self._note_offset

    def _note_offset(self, token: int) -> str:
        text = self._decode_next(token)
        self._offsets.append(self._offsets[-1] + len(text))
        return text

    def deliver(self) -> None:
        del self._detokenizer.decode_next
        # A token limit, a stop token or a stop string may have ended the turn before a token.
        length = len(self._detokenizer.output_text)
        offsets = [offset for offset in self._offsets[: self._token_count] if offset <= length]
        for position, token in self._report.wanted:
            if position < len(offsets):
                wanted = "" if token is None else self._tokenizer.decode([token], skip_special_tokens=False)
                self._choice.add_override(self._first_index + position, Override(offsets[position], wanted))
        for position, reason in self._report.forced:
            if position < len(offsets):
                self._choice.add_forced_token(self._first_index + position, ForcedClose(offsets[position], reason))
        self._choice.watched_tokens += self._token_count if self._report.was_watched else 0


def are_overrides_reported() -> bool:
    """The workers' patches are not among these: only a worker loads the model runner."""
    return is_patched(IN_API) and is_patched(IN_ENGINE)


def what_to_report(plan: Plan) -> ReportLevel:
    options = plan.options
    if plan.lists_forced_tokens and options.report_overrides:
        return "every step"
    if not plan.masked:
        return "nothing"
    if options.refuse_steered:
        return "every step"
    return "overrides" if options.report_overrides else "closes"


def require_overrides_to_refuse_calls(
    options: Options,
    splitter: Splitter = "plugin",
    *,
    config: VllmConfig | None = None,
    is_rendered_apart: bool = False,
) -> None:
    """`config` is vLLM's. What only shows as a turn runs is caught there, and its calls are refused."""
    if not options.refuse_steered:
        return
    shards_sampling = getattr(getattr(config, "parallel_config", None), "enable_batch_sharded_sampling", False)
    obstacles = {
        "beside this --reasoning-parser": splitter == "vllm",
        "on this vLLM": not are_overrides_reported(),
        "under --enable-batch-sharded-sampling": shards_sampling,
        "where one request renders and another generates": is_rendered_apart,
    }
    if obstacle := next((words for words, applies in obstacles.items() if applies), None):
        raise RequestError(
            f"hermes-xml cannot see overrides {obstacle}, so it cannot refuse steered calls: "
            "turn HERMES_XML_REFUSE_STEERED and hermes_xml_refuse_steered off"
        )
