"""Repair a value by its schema, where only one meaning is possible.

- A strict tool gets the keys that the model left out. Libraries make every key required, even one with a default.
- An enum's member gets its own letter case, as `kitchen` for `Kitchen`, at any depth of a value.
- An array or an object that is not the JSON that its key takes is mended.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from hermes_xml.grammar.schema.json_types import Schema, kind_of, kind_of_option
from hermes_xml.grammar.schema.shapes import Array, Constant, Object, Option, Shape, String, options_of
from hermes_xml.grammar.schema.signature import shapes_in
from hermes_xml.parsing.loose_json import (
    LooseJson,
    items,
    json_object,
    json_string,
    loads,
    members,
    strict_json,
    without_surrogates,
)

# Each level reads its part of the text again, and a definition may refer to itself.
_MAX_DEPTH = 8

# In a shorter word the case may be the meaning, as in mW and MW.
_FEWEST_LETTERS = 4

_LAST_BRACKETS = re.compile(r"(?:[\]})]\s{0,64}){1,4}\Z")
# With a space or a comma, bare text may be a list of its own.
_ONE_WORD = re.compile(r"""[^\s,;\[\]{}()"'<>]+""")
_NO_ITEM = ("", "none", "null", "nil", "n/a", "undefined", "empty", "false", "-")
"""These more likely say that the array has no item."""


def with_defaults(value: str, schema: Any, root: Schema, depth: int = 0) -> str:
    """`value` is JSON as `LooseJson` writes it, and `schema` a part of `root`, as the client wrote it."""
    if depth >= _MAX_DEPTH or not value.startswith(("[", "{")):
        return value
    is_array = value.startswith("[")
    # Of several branches, nothing says whose defaults apply.
    match [branch for branch in _branches(schema, root) if ("items" if is_array else "properties") in branch]:
        case [array] if is_array:
            return f"[{', '.join(with_defaults(item, array['items'], root, depth + 1) for item in items(value))}]"
        case [{"properties": dict()} as form]:
            return _object_with_defaults(value, form, root, depth)
    return value


def default_of(schema: Any, root: Schema) -> str | None:
    """The JSON that stands for a key which is left out: its `default`, or else null if it takes that."""
    branches = list(_branches(schema, root))
    for branch in branches:
        if "default" in branch:
            return without_surrogates(json.dumps(branch["default"], ensure_ascii=False))
    return "null" if any(map(_takes_null, branches)) else None


def _object_with_defaults(value: str, form: Schema, root: Schema, depth: int) -> str:
    properties, required, written = form["properties"], form.get("required"), dict(members(value))
    filled = {key: with_defaults(item, properties.get(key), root, depth + 1) for key, item in written.items()}
    for key, schema in properties.items():
        if key not in filled and isinstance(required, list) and key in required:
            filled |= {key: default} if (default := default_of(schema, root)) else {}
    return value if filled == written else json_object(filled.items())  # unchanged, its keys keep their escapes


def _takes_null(schema: Schema) -> bool:
    kind, choices = schema.get("type"), schema.get("enum", [schema.get("const", False)])
    is_null_type = kind == "null" or (isinstance(kind, list) and "null" in kind) or schema.get("nullable") is True
    return is_null_type or (isinstance(choices, list) and None in choices)


def _branches(schema: Any, root: Schema) -> Iterator[Schema]:
    """The schema, what it refers to in `root`, and the choices of its combinators."""
    waiting, seen = [schema], set()
    while waiting:
        branch = waiting.pop(0)
        if not isinstance(branch, dict) or id(branch) in seen:
            continue
        seen.add(id(branch))
        yield branch
        waiting.append(_referent(branch.get("$ref"), root))
        for keyword in ("anyOf", "oneOf", "allOf"):
            waiting += choices if isinstance(choices := branch.get(keyword), list) else []


def _referent(reference: object, root: Schema) -> Any:
    if not (isinstance(reference, str) and reference.startswith("#")):
        return None
    target: Any = root
    for name in reference.split("/")[1:]:
        target = target.get(name) if isinstance(target, dict) else None
    return target


def with_enum_case(value: str, shapes: Sequence[Shape], depth: int = 0) -> str:
    """`value` is JSON as `LooseJson` writes it. It comes back unchanged if there is nothing to correct."""
    options = options_of(shapes)
    if value.startswith('"'):
        return _string_in_case(value, options)
    if depth >= _MAX_DEPTH or all(shape.free for shape in shapes):
        return value
    if value.startswith("["):
        return _array_in_case(value, [option for option in options if isinstance(option, Array)], depth)
    if value.startswith("{"):
        return _object_in_case(value, [option for option in options if isinstance(option, Object)], depth)
    return value


def _string_in_case(value: str, options: list[Option]) -> str:
    if any(isinstance(option, String) for option in options):
        return value
    word = loads(value)
    listed = {option.value for option in options if isinstance(option, Constant) and isinstance(option.value, str)}
    if word in listed or sum(map(str.isalpha, word)) < _FEWEST_LETTERS:
        return value
    alike = [member for member in listed if member.lower() == word.lower()]
    return json_string(alike[0]) if len(alike) == 1 else value


def _array_in_case(value: str, arrays: list[Array], depth: int) -> str:
    corrected = []
    for position, item in enumerate(items(value)):
        shapes = [array.prefix[position] if position < len(array.prefix) else array.items for array in arrays]
        corrected.append(with_enum_case(item, shapes, depth + 1))
    return f"[{', '.join(corrected)}]"


def _object_in_case(value: str, forms: list[Object], depth: int) -> str:
    written = members(value)
    corrected = [(key, with_enum_case(item, shapes_in(forms, key), depth + 1)) for key, item in written]
    return value if corrected == written else json_object(corrected)  # unchanged, its keys keep their escapes


def repaired_container(raw: str, parsed: str | None, shapes: Sequence[Shape]) -> str | None:
    """`parsed` is `raw` as strict JSON, if it is any."""
    options = options_of(shapes)
    if parsed is None:
        in_string = strict_json(f'"{raw}"') if '\\"' in raw else None  # it may be escaped as if it stood in one
        value = _out_of_string(in_string) or _with_last_bracket_mended(raw.strip())
    else:
        value = _out_of_string(parsed) or parsed
    if value is not None and _is_of_kind(value, options):
        return value
    return _as_only_item(raw.strip(), value, options)


def _container_in(text: str) -> str | None:
    value = strict_json(text)
    return value if value and value.startswith(("[", "{")) else None


def _out_of_string(parsed: str | None) -> str | None:
    return _container_in(loads(parsed)) if parsed and parsed.startswith('"') else None


def _with_last_bracket_mended(text: str) -> str | None:
    readings = {reading for mended in _one_bracket_changed(text) if (reading := _container_in(mended))}
    return readings.pop() if len(readings) == 1 else None


def _one_bracket_changed(text: str) -> Iterator[str]:
    """An array with its last bracket added or exchanged, or with one of its last few dropped."""
    if text[:1] != "[":
        return
    reader = LooseJson()
    reader.feed(text)
    reader.finish()
    if reader.between_members and reader.closing() == "]":  # with more open than that, more was to come
        yield text + "]"
    if brackets := _LAST_BRACKETS.search(text, max(0, len(text) - 300)):
        yield text[:-1] + "]"
        yield from (text[:index] + text[index + 1 :] for index in range(brackets.start(), len(text)))


def _as_only_item(text: str, value: str | None, options: list[Option]) -> str | None:
    arrays = [option for option in options if isinstance(option, Array) and not option.prefix]
    item_options = options_of(array.items for array in arrays)
    if text.lower() in _NO_ITEM and Constant(text) not in item_options:
        return None
    is_word = _ONE_WORD.fullmatch(text) is not None or Constant(text) in item_options
    is_list_in_quotes = value is not None and value.startswith('"') and any(mark in value for mark in ",[")
    readings = (None if is_list_in_quotes else value, json_string(text) if is_word else None)
    return next((f"[{item}]" for item in readings if item and _is_of_kind(item, item_options)), None)


def _is_of_kind(value: str, options: list[Option]) -> bool:
    """Whether some option has the value's JSON type."""
    kind = kind_of(loads(value))
    return kind != "null" and any(kind_of_option(option) == kind for option in options)
