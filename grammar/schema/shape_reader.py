"""Read a tidy schema as shapes. A shape may allow more than its schema, and then has a note that says so."""

import json
import math
import threading
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from hermes_xml.grammar.schema.branches import Brancher
from hermes_xml.grammar.schema.normalise import NEVER, TYPES, Schema, covered, type_of
from hermes_xml.grammar.schema.pattern_search import search
from hermes_xml.grammar.schema.shapes import (
    ANY,
    Array,
    Bound,
    Constant,
    Note,
    Number,
    Object,
    Option,
    Reading,
    Shape,
    String,
)

_UNENFORCED = {
    "number": ("multipleOf",),
    "array": ("uniqueItems", "contains", "unevaluatedItems"),
    "object": ("propertyNames", "dependentSchemas"),
}
_NEEDS_MEMORY = "a grammar cannot check it"


class Reader:
    def __init__(self, schema: Schema, size: int) -> None:
        # Combinators can describe exponentially many shapes, so the work is held to the schema's size.
        self._budget = 20_000 + size // 2
        self._brancher = Brancher(schema["$defs"], budget=20_000 + 2 * size)
        self._shapes: dict[frozenset[int], Shape] = {}
        self._exact: dict[str, Schema] = {}
        self._lock = threading.Lock()  # a grammar may be built while another request's output is parsed
        self.root = Shape(lambda: self._read([schema], root=True))

    def _shape(self, schemas: Iterable[Schema]) -> Shape:
        parts = {id(s): s for s in map(self._through_reference, schemas) if s}
        if not parts:
            return ANY
        key = frozenset(parts)
        if key not in self._shapes:
            self._shapes[key] = Shape(lambda: self._read(list(parts.values())))
        return self._shapes[key]

    def _through_reference(self, schema: Schema) -> Schema:
        return self._brancher.target(schema) if schema.keys() == {"$ref"} else schema

    def _read(self, schemas: list[Schema], root: bool = False) -> Reading:
        with self._lock:
            return self._read_branches(schemas, root)

    def _read_branches(self, schemas: list[Schema], root: bool) -> Reading:
        notes: list[Note] = []
        options: dict[Any, Option] = {}
        for branch in self._brancher.all_of(schemas, notes):
            parts = list(branch.values())
            keys, members = (sum(map(len, _all(parts, keyword))) for keyword in ("properties", "enum"))
            cost = len(parts) + keys + (keys * len(parts) + members) // 16
            if cost > self._budget:
                return Reading(ANY.options, (Note("allOf", "its combinations are too many"),))
            self._budget -= cost
            for option in self._options(parts, notes, root):
                options[(type(option.value), option) if isinstance(option, Constant) else option] = option
        return Reading(tuple(options.values()), tuple(dict.fromkeys(notes)))

    def _options(self, parts: list[Schema], notes: list[Note], root: bool) -> Iterator[Option]:
        types = _types(parts) & {"object"} if root else _types(parts)
        notes.extend(_unenforced(parts, types))
        if enums := _all(parts, "enum"):
            yield from self._members(enums, parts, types)
            return
        if "null" in types:
            yield Constant(None)
        if "boolean" in types:
            yield from (Constant(True), Constant(False))
        if "integer" in types:
            yield _number(parts, integer="number" not in types)
        if "string" in types:
            yield _string(parts)
        if "array" in types:
            yield self._array(parts)
        if "object" in types and (option := self._object(parts, root)):
            yield option

    def _members(self, enums: list[list[Any]], parts: list[Schema], types: set[str]) -> Iterator[Option]:
        others = [set(map(canonical, enum)) for enum in enums[1:]]
        number, string = _number(parts, integer=False), _string(parts)
        for value in enums[0]:
            if type_of(value) not in types or (others and not all(canonical(value) in enum for enum in others)):
                continue
            if isinstance(value, list):
                prefix = tuple(map(self._exactly, value))
                yield Array(prefix, self._shape([NEVER]), len(value), len(value), constant=True)
            elif isinstance(value, dict):
                yield Object({key: self._exactly(item) for key, item in value.items()}, frozenset(value), (), None)
            elif _within(value, number, string):
                yield Constant(value)

    def _exactly(self, value: Any) -> Shape:
        return self._shape([self._exact.setdefault(canonical(value), {"enum": [value]})])

    def _array(self, parts: list[Schema]) -> Array:
        def at(part: Schema, position: int) -> Schema:
            prefix: list[Schema] = part.get("prefixItems", [])
            return prefix[position] if position < len(prefix) else part.get("items", {})

        length = max(map(len, _all(parts, "prefixItems")), default=0)
        *prefix, items = (self._shape(at(part, position) for part in parts) for position in range(length + 1))
        # These keywords may evaluate items that this branch knows nothing of.
        if not any(part.keys() & {"items", "contains", "if", "anyOf"} for part in parts):
            items = self._shape(_all(parts, "unevaluatedItems")[-1:])
        low, high = _counts(parts, "Items")
        contained = [part.get("minContains", 1) for part in parts if "contains" in part]
        return Array(tuple(prefix), items, max([low, *contained]), high)

    def _object(self, parts: list[Schema], root: bool) -> Object | None:
        required = frozenset(key for keys in _all(parts, "required") for key in keys)
        clashes = tuple(frozenset(s["required"]) for s in _all(parts, "not") if s.keys() == {"required"})
        if any(clash <= required for clash in clashes):
            return None
        dependencies = tuple(
            (key, frozenset(keys)) for needs in _all(parts, "dependentRequired") for key, keys in needs.items()
        )
        declared = [key for properties in _all(parts, "properties") for key in properties]
        mentioned = {
            *required,
            *self._conditional_keys(parts),
            *(k for key, keys in dependencies for k in (key, *keys)),
        }
        keys = dict.fromkeys([*declared, *sorted(mentioned)])
        min_keys, max_keys = _counts(parts, "Properties")

        pattern_schemas = [item for patterns in _all(parts, "patternProperties") for item in patterns.items()]
        others = _all(parts, "additionalProperties") or _all(parts, "unevaluatedProperties")[-1:]
        names = _all(parts, "propertyNames")
        # JSON Schema allows undeclared keys by default, but from a model they are nearly always typos.
        declares = declared or (root and _all(parts, "properties"))
        asks_for_more = others or pattern_schemas or names or min_keys > len(keys)
        is_open = NEVER not in others + names and (asks_for_more or not declares)
        if NEVER in _all(parts, "unevaluatedProperties") and not _all(parts, "additionalProperties"):
            is_open = self._opens_conditionally(parts)
            others = []
        if is_open:
            keys |= dict.fromkeys(sorted(key for clash in clashes for key in clash))
        # A record with typed keys, as Zod and Pydantic write it.
        if is_open and not pattern_schemas and (listed := _all(names, "enum")):
            keys |= dict.fromkeys(key for key in listed[0] if isinstance(key, str))
            is_open = False
        return Object(
            properties={key: self._shape(s for part in parts for s in _schemas_for(key, part)) for key in keys},
            required=required,
            patterns=tuple((pattern, self._shape([schema])) for pattern, schema in pattern_schemas),
            additional=self._shape(others) if is_open else None,
            min_keys=min_keys,
            max_keys=max_keys,
            clashes=clashes,
            dependencies=dependencies,
            key_pattern=next(iter(_all(names, "pattern")), None),
        )

    def _conditional_parts(self, parts: list[Schema]) -> Iterator[Schema]:
        """The schemas that apply to the same object under `if` or `dependentSchemas`."""
        seen = set(map(id, parts))
        waiting = list(parts)
        while waiting:
            part = waiting.pop()
            inner = [part[keyword] for keyword in ("if", "then", "else") if keyword in part]
            inner += part.get("dependentSchemas", {}).values()
            for branch in (branch for schema in inner for branch in self._brancher.all_of([schema], [])):
                self._budget -= len(branch)
                new = [schema for key, schema in branch.items() if key not in seen]
                seen.update(branch)
                waiting += new
                yield from new

    def _conditional_keys(self, parts: list[Schema]) -> Iterator[str]:
        yield from (key for schemas in _all(parts, "dependentSchemas") for key in schemas)
        for part in self._conditional_parts(parts):
            yield from (*part.get("properties", ()), *part.get("required", ()))

    def _opens_conditionally(self, parts: list[Schema]) -> bool:
        if any(schema != NEVER for schema in _all(parts, "unevaluatedProperties")):
            return True
        keywords = {"additionalProperties", "patternProperties", "unevaluatedProperties"}
        return any(keywords & part.keys() for part in self._conditional_parts(parts))


def canonical(value: Any) -> str:
    """A text that equal JSON values share."""

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: plain(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [plain(inner) for inner in item]
        return int(item) if type_of(item) == "integer" else item

    return json.dumps(plain(value), sort_keys=True)


def _all(parts: list[Schema], keyword: str) -> list[Any]:
    return [part[keyword] for part in parts if keyword in part]


def _types(parts: list[Schema]) -> set[str]:
    types = set(TYPES)
    for names in _all(parts, "type"):
        types &= covered(names)
    for negated in _all(parts, "not"):
        if negated.keys() == {"type"} and "integer" not in negated["type"]:
            types -= covered(negated["type"])
    return types


def _unenforced(parts: list[Schema], types: set[str]) -> Iterator[Note]:
    for part in parts:
        for kind, keywords in _UNENFORCED.items():
            if kind.replace("number", "integer") in types:
                yield from (Note(k, _NEEDS_MEMORY) for k in keywords if k in part and not _is_idle(k, part[k]))
        if "if" in part and ("then" in part or "else" in part):
            yield Note("if", _NEEDS_MEMORY)
        if "not" in part and not _is_simple_negation(part["not"], types):
            yield Note("not", _NEEDS_MEMORY)


def _is_idle(keyword: str, value: Any) -> bool:
    if keyword == "multipleOf":
        return bool(value == 1)
    return keyword != "contains" and value in ({}, {"type": ["string"]} if keyword == "propertyNames" else {})


def _is_simple_negation(negated: Schema, types: set[str]) -> bool:
    if negated.keys() == {"required"}:
        return types == {"object"}
    return negated.keys() == {"type"} and "integer" not in negated["type"]


def _counts(parts: list[Schema], what: str) -> tuple[int, int | None]:
    return max(_all(parts, "min" + what), default=0), min(_all(parts, "max" + what), default=None)


def _number(parts: list[Schema], integer: bool) -> Number:
    def bounds(inclusive: str, exclusive: str) -> list[Bound]:
        return [Bound(Decimal(repr(v)), k == exclusive) for k in (inclusive, exclusive) for v in _all(parts, k)]

    low = max(bounds("minimum", "exclusiveMinimum"), default=None)
    high = min(bounds("maximum", "exclusiveMaximum"), key=lambda b: (b.value, not b.exclusive), default=None)
    return Number(integer, low, high, any(type_of(step) == "integer" for step in _all(parts, "multipleOf")))


def _string(parts: list[Schema]) -> String:
    return String(*_counts(parts, "Length"), tuple(dict.fromkeys(_all(parts, "pattern"))))


def _within(value: Any, number: Number, string: String) -> bool:
    """Whether an enum's scalar fits the keywords beside the enum."""
    if isinstance(value, str):
        fits = string.min_length <= len(value) and (string.max_length is None or len(value) <= string.max_length)
        return fits and all(search(pattern, value) is not False for pattern in string.patterns)
    if value is None or isinstance(value, bool):
        return True
    if isinstance(value, float) and not math.isfinite(value):
        return False
    exact, low, high = Decimal(repr(value)), number.low, number.high
    above = low is None or exact > low.value or (exact == low.value and not low.exclusive)
    return above and (high is None or exact < high.value or (exact == high.value and not high.exclusive))


def _schemas_for(key: str, part: Schema) -> list[Schema]:
    found = {pattern: search(pattern, key) for pattern in part.get("patternProperties", ())}
    schemas = [part["patternProperties"][pattern] for pattern, matches in found.items() if matches]
    if key in part.get("properties", ()):
        return [*schemas, part["properties"][key]]
    return schemas or ([] if None in found.values() else [part.get("additionalProperties", {})])
