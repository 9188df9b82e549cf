"""Where the reasoning ends: the one rule, for the parser, for the watch on a turn's tokens, and for a prompt's end."""

import re

from hermes_xml.grammar.format.markup import THINK_QUOTES
from hermes_xml.grammar.format.tags import THINK
from hermes_xml.grammar.format.turn import ReasoningState

MAX_SPAN = 200
"""How many characters on each side of a </think> can bear on it."""

_SPAN_OR_LINE_END = re.compile("[`\n]")
_ASSISTANT = "<|im_start|>assistant"


def is_quoted(before: str, after: str, *, is_last: bool) -> bool | None:
    """Whether a </think> between these texts is only text. None if that depends on what comes next.

    `is_last` says that nothing does.
    """
    after = after[: MAX_SPAN - len(THINK.close)]
    closings = [closing for opening, closing in THINK_QUOTES if before.endswith(opening)]
    if after.startswith(tuple(closings)):
        return True
    may_yet_close = any(closing.startswith(after) for closing in closings)
    # As in `<think>why</think>`. The mask cannot tell, and checks the calls after it as it does an answer's.
    line = before[-MAX_SPAN:].rpartition("\n")[2]
    if line.count("`") % 2 == 1 and "```" not in line:
        span_end = _SPAN_OR_LINE_END.search(after)
        if span_end and span_end[0] == "`":
            return True
        may_yet_close |= not span_end and len(after) < MAX_SPAN - len(THINK.close)
    return None if may_yet_close and not is_last else False


def reasoning_after(prompt_tail: str) -> ReasoningState:
    """Where a rendered prompt leaves the model, read from its last turn or else from its last characters."""
    _, role, rest = prompt_tail.rpartition(_ASSISTANT)
    if role and "<|im_" not in rest:  # A prompt that continues the last message may have gone on past its tag.
        return _state_after(rest.strip())
    if prompt_tail.rstrip().endswith(THINK.open):
        return "open"
    return "closed" if prompt_tail.rstrip().endswith(THINK.close) else "optional"


def _state_after(turn: str) -> ReasoningState:
    """A template may write an empty block before the one that the message opens."""
    while turn.startswith(THINK.open):
        closers = re.finditer(THINK.close, turn)
        ends = (at.end() for at in closers if not is_quoted(turn[: at.start()], turn[at.end() :], is_last=True))
        if (end := next(ends, None)) is None:
            return "open"
        if not (turn := turn[end:].lstrip()):
            return "closed"
    return "optional"
