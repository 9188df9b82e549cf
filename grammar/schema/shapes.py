"""The types of a signature. A `Shape` is a union of the options below; grammar and parser both work from it."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import NamedTuple

# A shape's description is for a person or a model that has to mend a call, so it is short.
_MOST_LISTED = 20
_LONGEST_MEMBER = 60
_LONGEST_OBJECT = _MOST_LISTED * _LONGEST_MEMBER
_DEEPEST = 2


class Bound(NamedTuple):
    value: Decimal
    exclusive: bool


class Note(NamedTuple):
    """A keyword that is not enforced, or only in part, and why."""

    keyword: str
    reason: str


@dataclass(frozen=True)
class Constant:
    """One scalar. Null and the booleans are always given so."""

    value: bool | int | float | str | None


@dataclass(frozen=True)
class Number:
    integer: bool
    low: Bound | None = None
    high: Bound | None = None
    whole: bool = False
    """Its type allows a fraction, but a keyword of the level `schema` does not."""

    def allows(self, value: Decimal) -> bool:
        """Whether the value is within the bounds."""
        low, high = self.low, self.high
        if low and (value <= low.value if low.exclusive else value < low.value):
            return False
        return not high or (value < high.value if high.exclusive else value <= high.value)


class TextGrammar(NamedTuple):
    """The grammar of an OpenAI custom tool's text."""

    syntax: str
    definition: str


@dataclass(frozen=True)
class String:
    min_length: int = 0
    max_length: int | None = None
    patterns: tuple[str, ...] = ()
    grammar: TextGrammar | None = None
    format: str | None = None


@dataclass(frozen=True, eq=False)
class Array:
    prefix: tuple["Shape", ...]
    items: "Shape"
    min_items: int = 0
    max_items: int | None = None
    constant: bool = False
    """It stands for an enum's value, so its length is part of its type."""


@dataclass(frozen=True, eq=False)
class Object:
    """An object, or one form of a tool's arguments."""

    properties: Mapping[str, "Shape"]
    required: frozenset[str]
    patterns: tuple[tuple[str, "Shape"], ...]
    additional: "Shape | None"
    """The shape of other keys' values; None if there may be no other keys."""
    min_keys: int = 0
    max_keys: int | None = None
    clashes: tuple[frozenset[str], ...] = ()
    """Sets of keys that may not all be given."""
    dependencies: tuple[tuple[str, frozenset[str]], ...] = ()
    """Keys, each with the keys that must be given if it is."""
    key_pattern: str | None = None

    @property
    def closed(self) -> bool:
        return self.additional is None and not self.patterns


Option = Constant | Number | String | Array | Object


class Reading(NamedTuple):
    options: tuple[Option, ...]
    notes: tuple[Note, ...] = ()


class Shape:
    """The values that a schema allows. It is read on first use, so that a schema may refer to itself."""

    def __init__(self, read: Callable[[], Reading], *, free: bool = False) -> None:
        self._read = read
        self.free = free
        """It takes any JSON value."""

    @cached_property
    def reading(self) -> Reading:
        return self._read()

    @property
    def options(self) -> tuple[Option, ...]:
        return self.reading.options


class KeyShapes(Mapping[str, Shape]):
    """The shapes of an object's keys, each made on first use. Most tools of a large request are never called."""

    def __init__(self, keys: Iterable[str], make: Callable[[str], Shape]) -> None:
        self._shapes: dict[str, Shape | None] = dict.fromkeys(keys)
        self._make = make

    def __getitem__(self, key: str) -> Shape:
        shape = self._shapes[key]
        if shape is None:
            shape = self._shapes[key] = self._make(key)
        return shape

    def __contains__(self, key: object) -> bool:
        return key in self._shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)


def _anything() -> Reading:
    scalars = (Constant(None), Constant(True), Constant(False), Number(integer=False), String())
    return Reading((*scalars, Array((), ANY), Object({}, frozenset(), (), ANY)))


ANY: Shape = Shape(_anything, free=True)


def options_of(shapes: Iterable[Shape]) -> list[Option]:
    return [option for shape in shapes for option in shape.options]


def possible(options: Iterable[Option]) -> list[Option]:
    """The options without those objects that require a key which can have no value."""
    return [
        option
        for option in options
        if not isinstance(option, Object) or all(option.properties[key].options for key in option.required)
    ]


def describe_shapes(shapes: Iterable[Shape], depth: int = 0) -> str:
    """As in `one of: "m", "ft"`, or `an integer, at least 1, at most 14`."""
    shapes = list(shapes)
    if not shapes or any(shape.free for shape in shapes):
        return "any value"
    options = options_of(shapes)
    constants = [json.dumps(option.value, ensure_ascii=False) for option in options if isinstance(option, Constant)]
    kinds = [_describe(option, depth) for option in options[:_MOST_LISTED] if not isinstance(option, Constant)]
    return "; or ".join([*dict.fromkeys(kinds), *([one_of(constants)] if constants else [])]) or "no value"


def one_of(members: Iterable[str]) -> str:
    return f"one of: {_listed(map(_shortened, members))}"


def _listed(members: Iterable[str]) -> str:
    first = list(islice(dict.fromkeys(members), _MOST_LISTED + 1))
    return ", ".join(first if len(first) <= _MOST_LISTED else [*first[:-1], "and more"])


def _shortened(text: str, longest: int = _LONGEST_MEMBER) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def _describe(option: Option, depth: int) -> str:
    match option:
        case Number():
            return _number(option)
        case String():
            return _string(option)
        case Array() if depth < _DEEPEST and not option.prefix:
            count = _range(option.min_items, option.max_items, "items")
            return ", ".join([f"an array of ({describe_shapes([option.items], depth + 1)})", *count])
        case Object() if depth < _DEEPEST and option.properties:
            return _object(option, depth)
    return "an array" if isinstance(option, Array) else "an object"


def _number(number: Number) -> str:
    words = ["an integer" if number.integer or number.whole else "a number"]
    if low := number.low:
        words.append(f"{'above' if low.exclusive else 'at least'} {low.value}")
    if high := number.high:
        words.append(f"{'below' if high.exclusive else 'at most'} {high.value}")
    return ", ".join(words)


def _string(string: String) -> str:
    words = ["a string", *_range(string.min_length, string.max_length, "characters")]
    words += [f"matching {_shortened(pattern)}" for pattern in string.patterns]
    if string.format:
        words.append(f"in the format {string.format}")
    if string.grammar:
        words.append("that fits the tool's grammar")
    return ", ".join(words)


def _object(form: Object, depth: int) -> str:
    keys = islice(form.properties, _MOST_LISTED + 1)
    members = (f"{_shortened(key)} ({describe_shapes([form.properties[key]], depth + 1)})" for key in keys)
    return f"an object with the keys {_shortened(_listed(members), _LONGEST_OBJECT)}"


def _range(least: int, most: int | None, unit: str) -> list[str]:
    return [*([f"at least {least} {unit}"] if least else []), *([] if most is None else [f"at most {most} {unit}"])]
