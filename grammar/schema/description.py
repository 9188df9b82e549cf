"""What a schema takes, in a few words, for a person or a model that has to mend a call."""

import json
from collections.abc import Iterable
from itertools import islice

from hermes_xml.grammar.schema.shapes import Array, Constant, Number, Object, Option, Shape, String

_MOST_LISTED = 20
_LONGEST_MEMBER = 60
_LONGEST_OBJECT = _MOST_LISTED * _LONGEST_MEMBER
_DEEPEST = 2


def describe_shapes(shapes: Iterable[Shape], depth: int = 0) -> str:
    """As in `one of: "m", "ft"`, or `an integer, at least 1, at most 14`."""
    shapes = list(shapes)
    if not shapes or any(shape.free for shape in shapes):
        return "any value"
    options = [option for shape in shapes for option in shape.options]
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
