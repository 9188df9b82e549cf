"""JSON's types and values, as JSON Schema sees them."""

import json
from typing import Any

from hermes_xml.grammar.schema.shapes import Array, Constant, Number, Object, Option, String

Schema = dict[str, Any]

NEVER: Schema = {"not": {}}
"""The schema that no value fits."""

TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
_KIND_OF_OPTION = {Number: "number", String: "string", Array: "array", Object: "object"}


def type_of(value: Any) -> str:
    """A JSON value's narrowest type."""
    if isinstance(value, str):
        return "string"
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int):
        return "integer"
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    return "array" if isinstance(value, list) else "object"


def kind_of(value: Any) -> str:
    """As `type_of`, but `number` stands for integers too."""
    return type_of(value).replace("integer", "number")


def kind_of_option(option: Option) -> str:
    return kind_of(option.value) if isinstance(option, Constant) else _KIND_OF_OPTION[type(option)]


def covered(types: list[str]) -> set[str]:
    """The types with `integer` added where `number` holds it."""
    return {*types, "integer"} if "number" in types else set(types)


def canonical(value: Any) -> str:
    """A text that equal JSON values share: `{"b": 1.0, "a": 2}` and `{"a": 2, "b": 1}`."""

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: plain(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [plain(inner) for inner in item]
        return int(item) if type_of(item) == "integer" else item

    return json.dumps(plain(value), sort_keys=True)


def values_of(keyword: str, schemas: list[Schema]) -> list[Any]:
    """The keyword's value in each schema that has it."""
    return [schema[keyword] for schema in schemas if keyword in schema]
