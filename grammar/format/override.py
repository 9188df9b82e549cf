"""Places where the mask chose for the model. The engine finds them; the parser says what they changed."""

from typing import Literal, NamedTuple

CloseReason = Literal["reasoning_loop", "reasoning_limit", "thinking_budget", "answer_loop", "value_loop", "call_cycle"]


class Override(NamedTuple):
    """The mask forbade the model's top token."""

    offset: int
    """Where the token that was written instead begins, in characters of the output."""
    wanted: str
    """The text of the model's top token, which the mask forbade. It is empty for a stop token."""


class ForcedClose(NamedTuple):
    """The mask allowed nothing but the end of what the model was writing."""

    offset: int
    reason: CloseReason
