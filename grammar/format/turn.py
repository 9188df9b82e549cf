"""What a request asks of one assistant turn, apart from its tools."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["off", "form", "types", "schema"]
LEVELS: tuple[Level, ...] = ("off", "form", "types", "schema")
DEFAULT_LEVEL: Level = "form"

# Where the prompt leaves the model: inside <think>, past </think>, or free to open a block itself.
ReasoningState = Literal["open", "closed", "optional"]

DEFAULT_MAX_CALLS = 64


@dataclass(frozen=True, kw_only=True)
class Turn:
    """The settings that, with a toolset, decide a request's grammar."""

    level: Level = DEFAULT_LEVEL
    required: bool = False
    """The turn must make a call: `tool_choice="required"`."""
    tool: str | None = None
    """The turn must call this tool: a named `tool_choice`."""
    max_calls: int = DEFAULT_MAX_CALLS
    reasoning: ReasoningState = "closed"
    budgeted: bool = False
    """The sampler may force `</think>` at any token of the reasoning."""
    needs_answer: bool = False
    """A turn that starts inside `<think>` cannot stop until it has an answer or a call."""

    def __post_init__(self) -> None:
        if self.level not in LEVELS:
            raise ValueError(f"the level must be one of {', '.join(LEVELS)}, not {self.level!r}")
        if self.max_calls < 1:
            raise ValueError(f"max_calls must be at least 1, not {self.max_calls}")

    @property
    def markup_only(self) -> bool:
        return self.level == "form"

    @property
    def must_call(self) -> bool:
        return self.required or self.tool is not None
