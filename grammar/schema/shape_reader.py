"""Read a tidy schema as shapes. A shape may allow more than its schema, and then has a note that says so."""

import math
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

from hermes_xml.grammar.schema.branches import TOO_MANY, Brancher
from hermes_xml.grammar.schema.json_types import NEVER, TYPES, Schema, canonical, covered, type_of, values_of
from hermes_xml.grammar.schema.keywords import escaping, narrowed
from hermes_xml.grammar.schema.regexes import PatternSearch
from hermes_xml.grammar.schema.shapes import (
    ANY,
    Array,
    Constant,
    KeyShapes,
    Note,
    Number,
    Object,
    Option,
    Reading,
    Shape,
    String,
)

_NEEDS_MEMORY = "a grammar cannot check it"
# These may evaluate items that one branch knows nothing of.
_EVALUATE_ITEMS = frozenset({"items", "contains", "if", "anyOf"})

_OPENING_KEYWORDS = frozenset({"additionalProperties", "patternProperties", "unevaluatedProperties"})


class ShapeReader:
    """Reads one tool's schema, each part when its shape is first used. `root` is the shape of the arguments."""

    def __init__(self, schema: Schema, size: int, patterns: PatternSearch) -> None:
        # Combinators can describe exponentially many shapes, so the work is held to the schema's size.
        self._budget = 20_000 + size // 2
        self._brancher = Brancher(schema["$defs"], budget=20_000 + 2 * size)
        self._patterns = patterns
        self._shapes: dict[frozenset[int], Shape] = {}
        self._exact: dict[str, Schema] = {}
        self._lock = threading.Lock()  # a grammar may be built while another request's output is parsed
        self.root = Shape(lambda: self._read([schema], root=True))

    def _shape(self, schemas: Iterable[Schema]) -> Shape:
        """The shape of the values that fit all the schemas."""
        parts = {id(schema): schema for schema in map(self._through_reference, schemas) if schema}
        if not parts:
            return ANY
        key = frozenset(parts)
        if key not in self._shapes:
            self._shapes[key] = Shape(lambda: self._read(list(parts.values())))
        return self._shapes[key]

    def _through_reference(self, schema: Schema) -> Schema:
        return self._brancher.target(schema) if schema.keys() == {"$ref"} else schema

    def _read(self, schemas: list[Schema], root: bool = False) -> Reading:
        notes: list[Note] = []
        options: dict[Any, Option] = {}
        with self._lock:
            for branch in self._brancher.all_of(schemas, notes):
                parts = list(branch.values())
                cost = _cost(parts)
                if cost > self._budget:
                    return Reading(ANY.options, (Note("allOf", TOO_MANY),))
                self._budget -= cost
                for option in self._options(parts, notes, root):
                    options[_identity(option)] = option
        return Reading(tuple(options.values()), tuple(dict.fromkeys(notes)))

    def _options(self, parts: list[Schema], notes: list[Note], root: bool) -> Iterator[Option]:
        types = _types(parts)
        if root:
            types &= {"object"}
        notes.extend(_unenforced(parts, types))
        if values_of("enum", parts):
            yield from self._members(parts, types)
            return
        if "null" in types:
            yield Constant(None)
        if "boolean" in types:
            yield from (Constant(True), Constant(False))
        if "integer" in types:
            yield narrowed(Number(integer="number" not in types), parts)
        if "string" in types:
            yield narrowed(String(), parts)
        if "array" in types:
            yield self._array(parts)
        if "object" in types and (option := self._object(parts, root)):
            yield option

    def _members(self, parts: list[Schema], types: set[str]) -> Iterator[Option]:
        """The values that every enum lists, and that the keywords beside them allow."""
        members, *other_enums = values_of("enum", parts)
        for enum in other_enums:
            listed = set(map(canonical, enum))
            members = [value for value in members if canonical(value) in listed]
        number = narrowed(Number(integer=False), parts)
        string = narrowed(String(), parts)
        for value in members:
            if type_of(value) not in types:
                continue
            if isinstance(value, list):
                prefix = tuple(map(self._exactly, value))
                yield Array(prefix, self._shape([NEVER]), len(value), len(value), constant=True)
            elif isinstance(value, dict):
                properties = {key: self._exactly(item) for key, item in value.items()}
                yield Object(properties, frozenset(value), (), None)
            elif self._scalar_fits(value, number, string):
                yield Constant(value)

    def _exactly(self, value: Any) -> Shape:
        return self._shape([self._exact.setdefault(canonical(value), {"enum": [value]})])

    def _scalar_fits(self, value: Any, number: Number, string: String) -> bool:
        if isinstance(value, str):
            too_long = string.max_length is not None and len(value) > string.max_length
            if too_long or len(value) < string.min_length:
                return False
            return all(self._patterns.search(pattern, value) is not False for pattern in string.patterns)
        if value is None or isinstance(value, bool):
            return True
        if isinstance(value, float) and not math.isfinite(value):
            return False
        return number.allows(Decimal(repr(value)))

    def _array(self, parts: list[Schema]) -> Array:
        def shape_at(position: int) -> Shape:
            return self._shape(_item_schema(part, position) for part in parts)

        length = max(map(len, values_of("prefixItems", parts)), default=0)
        prefix = tuple(map(shape_at, range(length)))
        if any(_EVALUATE_ITEMS & part.keys() for part in parts):
            items = shape_at(length)
        else:
            items = self._shape(values_of("unevaluatedItems", parts)[-1:])
        contained = [part.get("minContains", 1) for part in parts if "contains" in part]
        return narrowed(Array(prefix, items, min_items=max(contained, default=0)), parts)

    def _object(self, parts: list[Schema], root: bool) -> Object | None:
        required = frozenset(key for keys in values_of("required", parts) for key in keys)
        # `not: {required: [a, b]}` says that `a` and `b` may not both be given.
        clashes = tuple(frozenset(part["required"]) for part in values_of("not", parts) if part.keys() == {"required"})
        if any(clash <= required for clash in clashes):
            return None
        dependencies = tuple((key, frozenset(needed)) for key, needed in _entries("dependentRequired", parts))
        form = narrowed(Object({}, required, (), None, clashes=clashes, dependencies=dependencies), parts)
        named, others = _read_keys(form, parts, self._conditional_parts(parts), root=root)
        return replace(
            form,
            properties=KeyShapes(named, lambda key: self._key_shape(key, parts)),
            patterns=tuple(
                (pattern, self._shape([schema])) for pattern, schema in _entries("patternProperties", parts)
            ),
            additional=None if others is None else self._shape(others),
            key_pattern=next(iter(values_of("pattern", values_of("propertyNames", parts))), None),
        )

    def _key_shape(self, key: str, parts: list[Schema]) -> Shape:
        return self._shape([schema for part in parts for schema in self._key_schemas(key, part)])

    def _key_schemas(self, key: str, part: Schema) -> list[Schema]:
        schemas = []
        undecided = False
        for pattern, schema in part.get("patternProperties", {}).items():
            matches = self._patterns.search(pattern, key)
            undecided |= matches is None
            if matches:
                schemas.append(schema)
        if key in part.get("properties", ()):
            schemas.append(part["properties"][key])
        if schemas or undecided:
            return schemas
        return [part.get("additionalProperties", {})]

    def _conditional_parts(self, parts: list[Schema]) -> list[Schema]:
        """The schemas that apply to the same object under `if` or `dependentSchemas`."""
        found: list[Schema] = []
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
                found += new
        return found


def _cost(parts: list[Schema]) -> int:
    """About how much work it is to read one branch."""
    keys = sum(map(len, values_of("properties", parts)))
    members = sum(map(len, values_of("enum", parts)))
    return len(parts) + keys + (keys * len(parts) + members) // 16


def _identity(option: Option) -> Any:
    """To Python, `True` and `1` are equal."""
    return (type(option.value), option.value) if isinstance(option, Constant) else option


def _item_schema(part: Schema, position: int) -> Schema:
    prefix: list[Schema] = part.get("prefixItems", [])
    return prefix[position] if position < len(prefix) else part.get("items", {})


def _types(parts: list[Schema]) -> set[str]:
    types = set(TYPES)
    for names in values_of("type", parts):
        types &= covered(names)
    for negated in filter(_negates_types, values_of("not", parts)):
        types -= covered(negated["type"])
    return types


def _negates_types(negated: Schema) -> bool:
    """`not: {type: null}`. No shape stands for the numbers that are not integers."""
    return negated.keys() == {"type"} and "integer" not in negated["type"]


def _negates_keys(negated: Schema, types: set[str]) -> bool:
    """`not: {required: [a, b]}`, on a value that can only be an object."""
    return negated.keys() == {"required"} and types == {"object"}


def _unenforced(parts: list[Schema], types: set[str]) -> Iterator[Note]:
    for part in parts:
        keywords = escaping(part, types)
        if "if" in part and ("then" in part or "else" in part):
            keywords.append("if")
        if "not" in part and not _negates_types(part["not"]) and not _negates_keys(part["not"], types):
            keywords.append("not")
        yield from (Note(keyword, _NEEDS_MEMORY) for keyword in keywords)


def _entries(keyword: str, parts: list[Schema]) -> list[tuple[str, Any]]:
    """The items of a keyword that is a table, in all the parts."""
    return [item for table in values_of(keyword, parts) for item in table.items()]


def _read_keys(
    form: Object, parts: list[Schema], conditional: list[Schema], *, root: bool
) -> tuple[list[str], list[Schema] | None]:
    """An object's keys, and the schemas for the value of any other. Those are None if there may be no other."""
    declared = [key for key, _ in _entries("properties", parts)]
    named = [*declared, *sorted(_mentioned(form, parts, conditional))]
    # Clients add an empty `properties` to free-form objects, but a tool that has one takes no arguments.
    declares_keys = bool(declared or (root and values_of("properties", parts)))
    others = _others(parts, conditional, open_by_default=not declares_keys or form.min_keys > len(set(named)))
    if others is None:
        return named, None
    named += sorted(key for clash in form.clashes for key in clash)
    listed = values_of("enum", values_of("propertyNames", parts))
    if listed and not _entries("patternProperties", parts):
        # A record with typed keys, as Zod and Pydantic write it.
        return named + [key for key in listed[0] if isinstance(key, str)], None
    return named, others


def _mentioned(form: Object, parts: list[Schema], conditional: list[Schema]) -> set[str]:
    """The keys that count as declared, since a keyword names them."""
    keys = {*form.required, *(key for key, _ in _entries("dependentSchemas", parts))}
    for key, needed in form.dependencies:
        keys |= {key, *needed}
    for schema in conditional:
        keys.update(schema.get("properties", ()), schema.get("required", ()))
    return keys


def _others(parts: list[Schema], conditional: list[Schema], *, open_by_default: bool) -> list[Schema] | None:
    additional = values_of("additionalProperties", parts)
    unevaluated = values_of("unevaluatedProperties", parts)
    if NEVER in unevaluated and not additional:
        # It closes the object, unless an inner schema may evaluate more keys.
        opened_inside = any(schema != NEVER for schema in unevaluated)
        opened_conditionally = any(_OPENING_KEYWORDS & schema.keys() for schema in conditional)
        return [] if opened_inside or opened_conditionally else None
    others = additional or unevaluated[-1:]
    names = values_of("propertyNames", parts)
    if NEVER in others or NEVER in names:
        return None
    # JSON Schema allows undeclared keys by default, but from a model they are nearly always typos.
    asks_for_more = others or names or _entries("patternProperties", parts)
    return others if asks_for_more or open_by_default else None
