"""What a rewrite may know of the server that a request is for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hermes_xml.grammar.format.tags import CALL, RESULT, THINK
from hermes_xml.protocol.routes import CHAT, Json, Route

Place = Literal["first", "leading", "late"]
"""A message is the first, follows only other instructions, or follows some of the conversation."""

CONTINUE = "continue_final_message"
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
FORMAT_TAGS = frozenset(tag for element in (CALL, RESULT, THINK) for tag in (element.open, element.close))
NEWEST_TYPES = frozenset({"custom", "tool_search"})
"""The types of Responses tool that the newest vLLM serves, beside functions and their namespaces."""


@dataclass(frozen=True)
class Unsupported:
    """What a template refuses or loses."""

    instructions: frozenset[tuple[str, Place]] = frozenset()
    """Each role and place of a system or developer message that it refuses."""
    developer_role: bool = False
    """It never names that role, so vLLM from 0.27 on answers one by moving all instructions to the front."""
    tool_references: bool = False
    call_ids: bool = False
    quoted_think: bool = False
    no_question: bool = False
    efforts: frozenset[str] = frozenset()

    @property
    def late_instructions(self) -> bool:
        return any(place == "late" for _, place in self.instructions)


class ControlTokens(NamedTuple):
    """The texts that a tokenizer reads as control tokens, and how to keep it from doing so."""

    pattern: re.Pattern[str]
    separator: str
    """Written inside such a text, and taken out of the prompt once that is tokenized."""

    @classmethod
    def of(cls, texts: Iterable[str], separator: str) -> "ControlTokens":
        longest_first = sorted({*texts, *FORMAT_TAGS, separator}, key=len, reverse=True)
        return cls(re.compile("|".join(map(re.escape, longest_first))), separator)


@dataclass(frozen=True, kw_only=True)
class Target:
    route: Route = CHAT
    is_ours: bool = True
    """The request is ours to read: it has tools, or the reasoning parser is ours too."""

    # For the rewrites of a body.
    served_types: frozenset[str] = NEWEST_TYPES
    """The types of Responses tool that vLLM can be left with."""
    may_hold_surrogates: bool = True
    stores_responses: bool = False
    previous_output: list[Json] = field(default_factory=list)
    """The items of the response that `previous_response_id` names."""

    # For the rewrites of a conversation.
    unsupported: Unsupported = field(default_factory=Unsupported)
    media_limits: Mapping[str, int] = field(default_factory=dict)
    """How many of `image`, `audio` and `video` a prompt may hold. One that is not named has no limit."""
    control_tokens: ControlTokens | None = None
    """None if they are not to be escaped."""
