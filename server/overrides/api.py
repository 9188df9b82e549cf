"""In the API server: take the overrides off the engine's outputs, and find each one's place in the text.

vLLM's own detokenizer says where a token's text begins. So a place is right for a token that holds part of a
character, and it reaches the parser before the text does, however long a stop string holds that back.
"""

from collections.abc import Sequence
from functools import wraps
from typing import Any

from hermes_xml.parsing import ForcedClose, Override
from hermes_xml.server.context import context_by_id
from hermes_xml.server.overrides import CARRIER_KEY, IN_API, LOSS
from hermes_xml.server.overrides.breaker import breaker
from hermes_xml.server.overrides.engine import StepReport
from hermes_xml.server.patch import Function, patch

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
    def process_outputs(processor: Any, engine_core_outputs: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        steps = [
            breaker.run(_OverriddenStep, processor, output, _unload(output))
            for output in engine_core_outputs
            if CARRIER_KEY in (output.kv_transfer_params or ())
        ]
        processed = process(processor, engine_core_outputs, *args, **kwargs)
        for step in filter(None, steps):
            breaker.run(step.deliver)
        return processed

    return process_outputs


def _unload(output: Any) -> StepReport:
    """vLLM puts this field into the reply, so leave it as the scheduler made it."""
    payload = output.kv_transfer_params.pop(CARRIER_KEY)
    output.kv_transfer_params = output.kv_transfer_params or None
    return StepReport(*payload)


class _OverriddenStep:
    """Follows one request's detokenizer through the tokens of one step."""

    def __init__(self, processor: Any, output: Any, report: StepReport) -> None:
        self._report = report
        self._tokenizer = processor.tokenizer
        self._token_count = len(output.new_token_ids)
        self._state = processor.request_states.get(output.request_id)
        self._context = context_by_id(report.context_id) if self._state else None
        if self._context is not None:  # else the request was aborted
            self._first_index = self._state.detokenizer.num_output_tokens()
            self._offsets = [len(self._state.detokenizer.output_text)]  # where each token begins
            self._decode_next = self._state.detokenizer.decode_next
            self._state.detokenizer.decode_next = self._note_offset

    def _note_offset(self, token: int) -> Any:
        text = self._decode_next(token)
        self._offsets.append(self._offsets[-1] + len(text))
        return text

    def deliver(self) -> None:
        if self._context is None:
            return
        detokenizer = self._state.detokenizer
        del detokenizer.decode_next
        # A token limit, a stop token or a stop string may have ended the turn before a token.
        offsets = [offset for offset in self._offsets[: self._token_count] if offset <= len(detokenizer.output_text)]
        report = self._report
        index = self._state.request_index if report.answers_choice is None else report.answers_choice
        choice = self._context.choice(index)
        for position, token in report.wanted:
            if position < len(offsets):
                wanted = "" if token is None else self._tokenizer.decode([token], skip_special_tokens=False)
                choice.add_override(self._first_index + position, Override(offsets[position], wanted))
        for position, reason in report.forced:
            if position < len(offsets):
                choice.add_forced_token(self._first_index + position, ForcedClose(offsets[position], reason))
        choice.watched_tokens += self._token_count if report.was_watched else 0
