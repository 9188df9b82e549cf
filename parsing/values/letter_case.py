"""Give an enum's member its own letter case, as `kitchen` for `Kitchen`, at any depth of a value."""

from collections.abc import Sequence

from hermes_xml.grammar.schema.shapes import Array, Constant, Object, Option, Shape, String
from hermes_xml.grammar.schema.signature import shapes_in
from hermes_xml.parsing.loose_json import escape_text, items, loads, members

# In a shorter word the case may be the meaning, as in mW and MW.
_FEWEST_LETTERS = 4
# Each level reads its part of the text again.
_MAX_DEPTH = 8


def with_enum_case(value: str, shapes: Sequence[Shape], depth: int = 0) -> str:
    """`value` is JSON as `LooseJson` writes it. It comes back unchanged if there is nothing to correct."""
    options = [option for shape in shapes for option in shape.options]
    if value.startswith('"'):
        return _string(value, options)
    if depth >= _MAX_DEPTH or all(shape.free for shape in shapes):
        return value
    if value.startswith("["):
        return _array(value, [option for option in options if isinstance(option, Array)], depth)
    if value.startswith("{"):
        return _object(value, [option for option in options if isinstance(option, Object)], depth)
    return value


def _string(value: str, options: list[Option]) -> str:
    if any(isinstance(option, String) for option in options):
        return value
    word = loads(value)
    listed = {option.value for option in options if isinstance(option, Constant) and isinstance(option.value, str)}
    if word in listed or sum(map(str.isalpha, word)) < _FEWEST_LETTERS:
        return value
    alike = [member for member in listed if member.lower() == word.lower()]
    return f'"{escape_text(alike[0])}"' if len(alike) == 1 else value


def _array(value: str, arrays: list[Array], depth: int) -> str:
    corrected = []
    for position, item in enumerate(items(value)):
        shapes = [array.prefix[position] if position < len(array.prefix) else array.items for array in arrays]
        corrected.append(with_enum_case(item, shapes, depth + 1))
    return f"[{', '.join(corrected)}]"


def _object(value: str, forms: list[Object], depth: int) -> str:
    written = members(value)
    corrected = [(key, with_enum_case(item, shapes_in(forms, key), depth + 1)) for key, item in written]
    if corrected == written:  # its keys keep their escapes
        return value
    return "{" + ", ".join(f'"{escape_text(key)}": {item}' for key, item in corrected) + "}"
