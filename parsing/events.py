"""What the parser says about a text.

A call is `CallBegin`, one or more `ArgumentFragment`s, then `CallEnd`. Until `CallEnd`, the fragments so far end
inside an open JSON string. A call that must not run gets a `Problem` and no `CallEnd`, and if its tool's name was read,
a `RefusedCall`.
"""

from dataclasses import dataclass, field
from typing import Literal

Outcome = Literal["clean", "repaired", "cut", "failed"]
Code = Literal[
    "drifted_opener",
    "drifted_closer",
    "missing_closer",
    "extra_tag",
    "closer_in_value",
    "missing_wrapper",
    "layout",
    "child_tag",
    "json_body",
    "json_call",
    "loose_value",
    "read_as_string",
    "repeated_key",
    "call_in_reasoning",
    "left_empty",
    "enum_case",
    "name_case",
    "default_value",
    "reasoning_loop",
    "reasoning_limit",
    "steered_markup",
    "steered_key",
    "steered_value",
    "undeclared_tool",
    "undeclared_key",
    "missing_key",
    "wrong_type",
    "invalid_value",
    "opener_in_value",
    "unchecked_call",
    "cut_call",
    "doubtful_call",
    "answer_loop",
    "value_loop",
    "call_cycle",
    "unreadable_call",
    "stray_markup",
    "withheld_example",
    "invented_result",
    "surplus_call",
    "after_refused_call",
    "repeated_call",
    "repeated_turn",
    "empty_turn",
    "unwritable_tool",
    "internal_error",
]
"""A problem's cause. `CAUSES` explains each."""


@dataclass(frozen=True, slots=True)
class Text:
    """A piece of the answer's prose."""

    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    """A piece of the reasoning."""

    text: str


@dataclass(frozen=True, slots=True)
class CallBegin:
    """A call has begun. Its first fragment follows in the same batch of events."""

    index: int
    name: str


@dataclass(frozen=True, slots=True)
class ArgumentFragment:
    """The next piece of a call's arguments, as JSON text."""

    index: int
    text: str


@dataclass(frozen=True, slots=True)
class CallEnd:
    """A whole call. It has `failed` if it is passed on as written, though it fits no declared tool."""

    index: int
    name: str
    arguments: str
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class RefusedCall:
    """A call that must not run. `name` and `arguments` are what the model wrote, and `notice` tells it why."""

    index: int
    name: str
    arguments: str
    cause: Code
    notice: str


@dataclass(frozen=True, slots=True)
class Problem:
    """A repair or a failure. `offset` counts characters from 0; `line` and `column` count from 1."""

    code: Code
    repaired: bool
    offset: int
    line: int
    column: int
    expected: str
    tool: str | None = None
    key: str | None = None
    found: str = ""
    """The start of the model's text at this place. It may hold a value, so logs leave it out by default."""
    wanted: str = ""
    """At an override, the token that the model wanted. That is model text too."""
    call_index: int | None = field(default=None, compare=False)
    """The `index` of the call that it stands in, if that call was delivered, refused or begun in a stream."""


Event = Text | Reasoning | CallBegin | ArgumentFragment | CallEnd | RefusedCall | Problem
