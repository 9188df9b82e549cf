"""The types of a signature. A `Shape` is a union of the options below; grammar and parser both work from it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple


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


def possible(options: Iterable[Option]) -> list[Option]:
    """The options without those objects that require a key which can have no value."""
    return [
        option
        for option in options
        if not isinstance(option, Object) or all(option.properties[key].options for key in option.required)
    ]
