"""The one table of JSON Schema's keywords: how each is read, what the mask makes of it, and how it is checked.

A keyword that is not in the table is an annotation, and is dropped.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum, auto
from fractions import Fraction
from functools import cache
from typing import Any, TypeVar

from hermes_xml.grammar.format.markup import is_encodable
from hermes_xml.grammar.format.turn import Level
from hermes_xml.grammar.schema.json_types import TYPES, Schema, canonical, kind_of_option, type_of
from hermes_xml.grammar.schema.shapes import Array, Bound, Number, Object, String, TextGrammar

CHECKED_FORMATS = frozenset(
    {"date", "time", "date-time", "duration", "uuid"}
    | {"email", "hostname", "ipv4", "ipv6", "uri", "uri-reference", "iri", "iri-reference"}
)

# RFC 3339, section 5.6.
_LEAP_YEAR = r"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)"
_MONTH_AND_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = rf"(\d{{4}}-{_MONTH_AND_DAY}|{_LEAP_YEAR}-02-29)"
_HOUR_AND_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_HOUR_AND_MINUTE}:([0-5]\d|60)(\.\d+)?([Zz]|[+-]{_HOUR_AND_MINUTE})"
_HEX = "[0-9a-fA-F]"

FORMAT_PATTERNS = {
    "date": f"^{_DATE}$",
    "time": f"^{_TIME}$",
    "date-time": f"^{_DATE}[Tt]{_TIME}$",
    "uuid": f"^{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}$",
}

WITH_SECONDS = frozenset({"time", "date-time"})
"""Their patterns take a second of 60 in any minute. Only 23:59 UTC has one, which is any minute in some zone."""

GRAMMAR_KEYWORD = "x-grammar"
"""Our own keyword: `{syntax, definition}`, the grammar that a string must fit."""

_Option = TypeVar("_Option", Number, String, Array, Object)


def fits_format(name: str, text: str) -> bool:
    return is_encodable(text) and bool(_format_validator(name).is_valid(text))


@cache
def _format_validator(name: str) -> Any:
    # jsonschema's own checks need a package for each format, and refuse a leap second.
    import jsonschema_rs

    return jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True)


class Holds(Enum):
    """How a keyword holds other schemas."""

    SCHEMA = auto()
    LIST = auto()
    MAP = auto()


@dataclass(frozen=True)
class Keyword:
    """One row of the table."""

    read: Holds | Callable[[Any], Any]
    """The schemas that it holds, or a function that gives its value in plain form, and None for an unusable one."""
    about: str | None = None
    """The type of the values that it constrains, if it is one type. `number` stands for integers too."""
    level: Level = "types"
    """The lowest level at which the mask should enforce it."""
    narrow: Callable[[Any, Any], Any] | None = None
    """Takes a shape's option of that type and the keyword's value, and gives the option that is left."""
    escapes_mask: Callable[[Any], bool] | None = None
    """Whether, with this value, the mask allows more than the keyword does. That is reported."""
    fits: Callable[[Any, Any], bool] | None = None
    """Takes the keyword's value and an instance of that type, and checks it in place of jsonschema."""


_TYPE_ALIASES = {
    "null": ("none", "nonetype", "nil"),
    "boolean": ("bool",),
    "integer": ("int", "long", "short", "int32", "int64", "uint", "bigint"),
    "number": ("float", "double", "decimal", "float32", "float64", "num"),
    "string": ("str", "text", "char"),
    "array": ("list", "tuple", "set", "arraylist"),
    "object": ("dict", "map", "hashmap"),
}
_TYPE_NAMES = {spelling: name for name in TYPES for spelling in (name, *_TYPE_ALIASES[name])}


def _type_names(value: Any) -> list[str | None] | None:
    if value is None:
        return None
    spellings = value if isinstance(value, list) else [value]
    names = dict.fromkeys(_TYPE_NAMES.get(str(spelling).lower()) for spelling in spellings)
    return list(names) if names and None not in names else None


def _count(value: Any) -> int | None:
    return int(value) if type_of(value) == "integer" and value >= 0 else None


def _number(value: Any) -> Any:
    finite = type_of(value) == "integer" or (isinstance(value, float) and math.isfinite(value))
    return value if finite else None


def _positive(value: Any) -> Any:
    return value if _number(value) is not None and value > 0 else None


def _filled(kind: type) -> Callable[[Any], Any]:
    """Reads a value of this Python type that is neither empty nor false."""
    return lambda value: value if isinstance(value, kind) and value else None


def _keys(value: Any) -> list[str] | None:
    if not isinstance(value, list):
        return None
    return list(dict.fromkeys(key for key in value if isinstance(key, str))) or None


def _keys_by_key(value: Any) -> dict[str, list[str]] | None:
    if not isinstance(value, dict):
        return None
    return {key: keys for key, listed in value.items() if (keys := _keys(listed))} or None


def _lower_bound(*, exclusive: bool) -> Keyword:
    def narrow(number: Number, value: float) -> Number:
        bound = Bound(Decimal(repr(value)), exclusive)
        return replace(number, low=max(number.low or bound, bound))

    return Keyword(_number, "number", "schema", narrow)


def _upper_bound(*, exclusive: bool) -> Keyword:
    def narrow(number: Number, value: float) -> Number:
        bound = Bound(Decimal(repr(value)), exclusive)
        return replace(number, high=min(number.high or bound, bound, key=lambda b: (b.value, not b.exclusive)))

    return Keyword(_number, "number", "schema", narrow)


def _count_bound(about: str, field: str, tighter: Callable[[int, int], int]) -> Keyword:
    def narrow(option: Any, count: int) -> Any:
        known = getattr(option, field)
        return replace(option, **{field: count if known is None else tighter(known, count)})

    return Keyword(_count, about, "schema", narrow)


def _with_step(number: Number, step: float) -> Number:
    return replace(number, whole=True) if type_of(step) == "integer" else number


def _is_multiple(step: float, number: float) -> bool:
    # By their digits: in binary, 0.07 is no multiple of 0.01.
    return abs(number) == math.inf or Fraction(repr(number)) % Fraction(repr(step)) == 0


def _with_pattern(string: String, pattern: str) -> String:
    return string if pattern in string.patterns else replace(string, patterns=(*string.patterns, pattern))


def _known_format(value: Any) -> str | None:
    return value if isinstance(value, str) and value in CHECKED_FORMATS else None


def _with_format(string: String, name: str) -> String:
    return replace(string, format=name)


def _has_no_pattern(name: str) -> bool:
    return name not in FORMAT_PATTERNS


def _text_grammar(value: Any) -> dict[str, str] | None:
    fields = TextGrammar._fields
    if not isinstance(value, dict) or not all(isinstance(value.get(field), str) for field in fields):
        return None
    return {field: value[field] for field in fields}


def _with_grammar(string: String, grammar: dict[str, str]) -> String:
    return replace(string, grammar=TextGrammar(**grammar))


def _are_unique(_: bool, items: list[Any]) -> bool:
    return len(set(map(canonical, items))) == len(items)


def _always(_: Any) -> bool:
    return True


def _limits_names(schema: Schema) -> bool:
    """Zod writes `propertyNames: {type: string}`, which every key fits."""
    return schema not in ({}, {"type": ["string"]})


# A row with no `narrow` shapes the structure, and is read in branches.py or shape_reader.py.
KEYWORDS: dict[str, Keyword] = {
    "type": Keyword(_type_names),
    "enum": Keyword(_filled(list)),
    "allOf": Keyword(Holds.LIST),
    "anyOf": Keyword(Holds.LIST),
    "oneOf": Keyword(Holds.LIST),
    "not": Keyword(Holds.SCHEMA),
    "if": Keyword(Holds.SCHEMA),
    "then": Keyword(Holds.SCHEMA),
    "else": Keyword(Holds.SCHEMA),
    # Numbers
    "minimum": _lower_bound(exclusive=False),
    "maximum": _upper_bound(exclusive=False),
    "exclusiveMinimum": _lower_bound(exclusive=True),
    "exclusiveMaximum": _upper_bound(exclusive=True),
    "multipleOf": Keyword(_positive, "number", "schema", _with_step, lambda step: step != 1, _is_multiple),
    # Strings
    "minLength": _count_bound("string", "min_length", max),
    "maxLength": _count_bound("string", "max_length", min),
    "pattern": Keyword(_filled(str), "string", "schema", _with_pattern),
    "format": Keyword(_known_format, "string", "schema", _with_format, _has_no_pattern, fits_format),
    GRAMMAR_KEYWORD: Keyword(_text_grammar, "string", "schema", _with_grammar),
    # Arrays
    "items": Keyword(Holds.SCHEMA, "array"),
    "prefixItems": Keyword(Holds.LIST, "array"),
    "minItems": _count_bound("array", "min_items", max),
    "maxItems": _count_bound("array", "max_items", min),
    "uniqueItems": Keyword(_filled(bool), "array", "schema", escapes_mask=_always, fits=_are_unique),
    "contains": Keyword(Holds.SCHEMA, "array", "schema", escapes_mask=_always),
    "minContains": Keyword(_count, "array", "schema"),
    "maxContains": Keyword(_count, "array", "schema"),
    "unevaluatedItems": Keyword(Holds.SCHEMA, "array", escapes_mask=bool),
    # Objects
    "properties": Keyword(Holds.MAP, "object"),
    "required": Keyword(_keys, "object"),
    "patternProperties": Keyword(Holds.MAP, "object"),
    "additionalProperties": Keyword(Holds.SCHEMA, "object"),
    "unevaluatedProperties": Keyword(Holds.SCHEMA, "object"),
    "minProperties": _count_bound("object", "min_keys", max),
    "maxProperties": _count_bound("object", "max_keys", min),
    "propertyNames": Keyword(Holds.SCHEMA, "object", "schema", escapes_mask=_limits_names),
    "dependentRequired": Keyword(_keys_by_key, "object"),
    "dependentSchemas": Keyword(Holds.MAP, "object", escapes_mask=bool),
}

COMBINATORS = frozenset({"allOf", "anyOf", "oneOf"})


def narrowed(option: _Option, schemas: Iterable[Schema]) -> _Option:
    """What is left of the option under the schemas' keywords."""
    about = kind_of_option(option)
    for schema in schemas:
        for name, value in schema.items():
            keyword = KEYWORDS.get(name)
            if keyword and keyword.narrow and keyword.about == about:
                option = keyword.narrow(option, value)
    return option


def escaping(schema: Schema, types: set[str]) -> list[str]:
    """The schema's keywords that constrain one of these types further than the mask does."""
    concerned = types | {"number"} if "integer" in types else types
    return [
        name
        for name, value in schema.items()
        if (keyword := KEYWORDS.get(name))
        and keyword.escapes_mask
        and keyword.about in concerned
        and keyword.escapes_mask(value)
    ]


def is_promised(name: str, level: Level) -> bool:
    """Whether a mask at `types` or `schema` should enforce the keyword."""
    return level == "schema" or name not in KEYWORDS or KEYWORDS[name].level != "schema"
