"""What the predictor needs to know of a request, as one string that can travel to the engine's process."""

import json
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from hermes_xml.grammar import Toolset, Turn
from hermes_xml.grammar.format.markup import is_encodable, why_unwritable
from hermes_xml.grammar.schema.shapes import Array, Constant, Object, Option, Shape, String
from hermes_xml.grammar.schema.toolset import Signature

_CACHED_OUTLINES = 32
# A guess among more members than this is seldom right, and each step would look through them.
_MAX_MEMBERS = 256
# Deep enough for the commonest nesting, a list of objects: `[{"path": "`.
_OPENING_DEPTH = 3


class Parameter(NamedTuple):
    required: bool
    members: tuple[str, ...]
    """The values that the schema lists, as they are written."""
    opening: str
    """How a JSON value is likely to begin."""


Parameters = Mapping[str, Parameter]


@dataclass(frozen=True)
class Outline:
    """The tools that a turn may call, with their keys in the declared order."""

    tools: Mapping[str, Parameters]
    starts_in_reasoning: bool
    max_calls: int


@cached(LRUCache(_CACHED_OUTLINES), key=lambda toolset, turn: (toolset.digest, turn), lock=threading.Lock())
def outline(toolset: Toolset, turn: Turn) -> str:
    """The outline as JSON. It is the same at every level."""
    signatures = [each for each in toolset.signatures.values() if turn.tool in (None, each.name)]
    tools = {signature.name: _parameters(signature) for signature in signatures}
    starts_in_reasoning = turn.reasoning == "open"
    return json.dumps([tools, starts_in_reasoning, turn.max_calls], separators=(",", ":"))


@lru_cache(maxsize=_CACHED_OUTLINES)
def _read(text: str) -> Outline:
    tools, starts_in_reasoning, max_calls = json.loads(text)
    read = {_text(name): {_text(key): _parameter(*row) for key, row in keys.items()} for name, keys in tools.items()}
    return Outline(read, bool(starts_in_reasoning), int(max_calls))


def read_outline(text: str) -> Outline:
    try:
        return _read(text)
    except (AttributeError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"this is not an outline of tools: {error!s:.100}") from None


def _parameter(required: Any, members: Any, opening: Any) -> Parameter:
    return Parameter(bool(required), tuple(map(_text, members)), _text(opening))


def _text(value: Any) -> str:
    if not isinstance(value, str) or not is_encodable(value):
        raise ValueError("expected text")
    return value


def _parameters(signature: Signature) -> dict[str, Parameter]:
    parameters: dict[str, Parameter] = {}
    for form in signature.forms:
        for key, shape in form.properties.items():
            if key not in parameters and not why_unwritable(key):
                required = all(key in each.required for each in signature.forms)
                parameters[key] = Parameter(required, _members(shape), _opening(shape, _OPENING_DEPTH, raw=True))
    return parameters


def _members(shape: Shape) -> tuple[str, ...]:
    """A model that means null leaves the key out, so null is no guess."""
    if shape.free or len(shape.options) > _MAX_MEMBERS:
        return ()
    values = [option.value for option in _without_null(shape.options) if isinstance(option, Constant)]
    written = (value if isinstance(value, str) else json.dumps(value) for value in values)
    return tuple(text for text in written if is_encodable(text) and "\n" not in text)


def _opening(shape: Shape, depth: int, *, raw: bool = False) -> str:
    """`raw`: the value stands between tags, where a string has no quotes."""
    if shape.free or not depth:
        return ""
    match _without_null(shape.options):
        case [Array() as array]:
            return "[" + _opening(array.prefix[0] if array.prefix else array.items, depth - 1)
        case [Object() as object_]:
            return "{" + _first_member(object_, depth - 1)
        case [String() | Constant(str()), *_] if not raw:
            return '"'
    return ""


def _first_member(object_: Object, depth: int) -> str:
    key = next(iter(object_.properties), None)
    if key is None or not is_encodable(key):
        return '"'
    return f"{json.dumps(key, ensure_ascii=False)}: {_opening(object_.properties[key], depth)}".rstrip()


def _without_null(options: Iterable[Option]) -> list[Option]:
    return [option for option in options if option != Constant(None)]
