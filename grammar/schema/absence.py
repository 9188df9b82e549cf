"""When a value means "not given". A model that has opened a key and has nothing for it writes nothing, or `None`."""

from collections.abc import Iterator, Sequence

from hermes_xml.grammar.schema.json_types import Schema
from hermes_xml.grammar.schema.normalise import referent
from hermes_xml.grammar.schema.shapes import Constant, Object, Shape, String

NULL_WORDS = ("None", "null")
ABSENT_SPELLINGS = ("", *NULL_WORDS)


def unclaimed_spellings(shapes: Sequence[Shape]) -> tuple[str, ...]:
    """The spellings that are no value of a key with these shapes. `None` is a value where an enum has `none`."""
    options = [option for shape in shapes for option in shape.options]
    if not options:
        return ()
    claimed: set[str] = set()
    for option in options:
        match option:
            case String():
                return ()
            case Constant(None):
                claimed.update(word.lower() for word in NULL_WORDS)
            case Constant(str() as member):
                claimed.add(member.strip().lower())
    return tuple(spelling for spelling in ABSENT_SPELLINGS if spelling.lower() not in claimed)


def omittable_keys(schema: Schema, forms: Sequence[Object]) -> frozenset[str]:
    """The declared keys that no keyword needs, whatever else the call gives."""
    always_given = frozenset.intersection(*(form.required for form in forms))
    keys = {key for form in forms for key in form.properties}
    keys.difference_update(*(form.required for form in forms))
    for part in _applying(schema):
        if part.get("minProperties", 0) > len(always_given):
            return frozenset()
        keys.difference_update(part.get("required", ()), *part.get("dependentRequired", {}).values())
    return frozenset(keys)


def _applying(root: Schema) -> Iterator[Schema]:
    """The schemas that the arguments may have to fit. Those under `not` and `if` demand nothing."""
    seen: set[int] = set()
    waiting = [root]
    while waiting:
        schema = waiting.pop()
        if id(schema) in seen:
            continue
        seen.add(id(schema))
        yield schema
        if "$ref" in schema:
            waiting.append(referent(schema["$ref"], root["$defs"]))
        for keyword in ("allOf", "anyOf", "oneOf"):
            waiting += schema.get(keyword, ())
        waiting += (schema[keyword] for keyword in ("then", "else") if keyword in schema)
        waiting += schema.get("dependentSchemas", {}).values()
