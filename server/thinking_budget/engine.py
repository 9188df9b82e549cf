"""In the engine: name the requests whose reasoning has ended."""

from collections.abc import Sequence
from functools import wraps
from typing import Any

from hermes_xml.server.extra_args import instruction
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import SCHEDULER
from hermes_xml.server.thinking_budget import LOSS, PAST_REASONING, REASONING_AT_START, is_guarded

_LEADING_TOKENS = 4  # the white space that may come before a model's own opening tag


class ReasoningEnd:
    """Looks for the end of one request's reasoning. Each token of the output is searched once."""

    def __init__(self, opener: list[int], closer: list[int], is_open: bool) -> None:
        self._opener, self._closer = opener, closer
        self._open = is_open
        self._ended = False
        self._searched = 0

    def is_in(self, output: Sequence[int]) -> bool:
        if self._ended:
            return True
        if not self._open:
            window = _LEADING_TOKENS + len(self._opener)
            self._open = _holds(output[:window], self._opener)
            if not self._open:
                return len(output) >= window  # the model did not reason
        self._ended = _holds(output[max(0, self._searched - len(self._closer)) :], self._closer)
        self._searched = len(output)
        return self._ended


def _holds(tokens: Sequence[int], part: list[int]) -> bool:
    return any(list(tokens[start : start + len(part)]) == part for start in range(len(tokens)))


@patch(f"{SCHEDULER}.schedule", uses=(f"{SCHEDULER}.requests",), stage="thinking_budget", vital=False, loss=LOSS)
def _name_requests_past_reasoning(schedule: Function) -> Function:
    @wraps(schedule)
    def schedule_and_name(scheduler: Any, *args: Any, **kwargs: Any) -> Any:
        step = schedule(scheduler, *args, **kwargs)
        tags = scheduler.vllm_config.reasoning_config
        if names := [name for name in step.num_scheduled_tokens if _is_past(scheduler.requests[name], tags)]:
            setattr(step, PAST_REASONING, names)
        return step

    return schedule_and_name


def _is_past(request: Any, tags: Any) -> bool:
    params = request.sampling_params
    if not is_guarded(params) or tags is None or not tags.enabled:
        return False
    if not hasattr(request, "hermes_xml_reasoning_end"):
        closer = getattr(tags, "natural_reasoning_end_token_ids", None) or tags.reasoning_end_token_ids
        is_open = instruction(params, REASONING_AT_START) == "open"
        request.hermes_xml_reasoning_end = ReasoningEnd(tags.reasoning_start_token_ids, closer, is_open)
    return bool(request.hermes_xml_reasoning_end.is_in(request.output_token_ids))
