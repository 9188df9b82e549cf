"""When a value means "not given". A model that has opened a key and has nothing for it writes nothing, or `None`."""

from collections.abc import Sequence

from hermes_xml.grammar.schema.json_types import Schema
from hermes_xml.grammar.schema.normalise import applying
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
    for part in applying(schema):
        if part.get("minProperties", 0) > len(always_given):
            return frozenset()
        keys.difference_update(part.get("required", ()), *part.get("dependentRequired", {}).values())
    return frozenset(keys)
