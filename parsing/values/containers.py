"""Repair an array or an object that is not the JSON that its key takes, where only one meaning is possible."""

import re
from collections.abc import Iterator, Sequence

from hermes_xml.grammar.schema.shapes import Array, Constant, Number, Object, Option, Shape, String
from hermes_xml.parsing.loose_json import LooseJson, escape_text, loads, read_whole

_LAST_BRACKETS = re.compile(r"(?:[\]})]\s{0,64}){1,4}\Z")
# With a space or a comma, bare text may be a list of its own.
_ONE_WORD = re.compile(r"""[^\s,;\[\]{}()"'<>]+""")
_NO_ITEM = ("", "none", "null", "nil", "n/a", "undefined", "empty", "false", "-")
"""These more likely say that the array has no item."""


def repaired_container(raw: str, parsed: str | None, shapes: Sequence[Shape]) -> str | None:
    """`parsed` is `raw` as strict JSON, if it is any."""
    options = [option for shape in shapes for option in shape.options]
    if parsed is None:
        value = _unescaped(raw) or _with_last_bracket_mended(raw.strip())
    else:
        value = _out_of_string(parsed) or parsed
    if value is not None and _is_of_kind(value, options):
        return value
    return _as_only_item(raw.strip(), value, options)


def _container_in(text: str) -> str | None:
    reader = read_whole(text)
    return "".join(reader.pieces) if reader and reader.pieces[0] in "[{" else None


def _unescaped(raw: str) -> str | None:
    """It was escaped as if it stood in a string."""
    once = read_whole(f'"{raw}"') if '\\"' in raw else None
    return _container_in(loads("".join(once.pieces))) if once else None


def _out_of_string(parsed: str) -> str | None:
    return _container_in(loads(parsed)) if parsed.startswith('"') else None


def _with_last_bracket_mended(text: str) -> str | None:
    readings = {reading for mended in _one_bracket_changed(text) if (reading := _container_in(mended))}
    return readings.pop() if len(readings) == 1 else None


def _one_bracket_changed(text: str) -> Iterator[str]:
    """An array with its last bracket added or exchanged, or with one of its last few dropped."""
    if text[:1] != "[":
        return
    reader = LooseJson()
    reader.feed(text)
    reader.end_word()
    if reader.between_members and reader.closing() == "]":  # with more open than that, more was to come
        yield text + "]"
    if brackets := _LAST_BRACKETS.search(text, max(0, len(text) - 300)):
        yield text[:-1] + "]"
        yield from (text[:index] + text[index + 1 :] for index in range(brackets.start(), len(text)))


def _as_only_item(text: str, value: str | None, options: list[Option]) -> str | None:
    arrays = [option for option in options if isinstance(option, Array) and not option.prefix]
    item_options = [option for array in arrays for option in array.items.options]
    if text.lower() in _NO_ITEM and Constant(text) not in item_options:
        return None
    is_word = _ONE_WORD.fullmatch(text) is not None or Constant(text) in item_options
    is_list_in_quotes = value is not None and value.startswith('"') and any(mark in value for mark in ",[")
    readings = (None if is_list_in_quotes else value, f'"{escape_text(text)}"' if is_word else None)
    return next((f"[{item}]" for item in readings if item and _is_of_kind(item, item_options)), None)


def _is_of_kind(value: str, options: list[Option]) -> bool:
    """Whether some option has the value's JSON type."""
    kinds = {type(option.value) if isinstance(option, Constant) else type(option) for option in options}
    match loads(value):
        case list():
            return Array in kinds
        case dict():
            return Object in kinds
        case str():
            return bool(kinds & {String, str})
        case bool():
            return bool in kinds
        case int() | float():
            return bool(kinds & {Number, int, float})
    return False
