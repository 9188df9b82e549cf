"""The parts of a shape that get a rule."""

from hermes_xml.grammar.rules.schema_location import SchemaLocation
from hermes_xml.grammar.schema.shapes import ANY, Constant, Number, Object, Option, Shape, String, possible

MAX_ENUM_CHARS = 100_000


def usable_options(shape: Shape, location: SchemaLocation) -> list[Option]:
    """The shape's options, made wider where the mask would have no way on, or too many."""
    for note in shape.reading.notes:
        location.report(*note)
    options = possible(shape.options) or list(shape.options)
    if not options:
        location.report("type", "no value fits the schema, so any is allowed")
        return list(ANY.options)
    enum_chars = sum(len(str(option.value)) for option in options if isinstance(option, Constant))
    if enum_chars > MAX_ENUM_CHARS:
        location.report("enum", f"its values are longer than {MAX_ENUM_CHARS:,} characters in all")
        return list(dict.fromkeys(map(_whole_type, options)))
    return options


def usable_properties(form: Object) -> dict[str, Shape]:
    """The keys without those optional ones that can have no value."""
    return {key: shape for key, shape in form.properties.items() if shape.options or key in form.required}


def _whole_type(option: Option) -> Option:
    match option:
        case Constant(str()):
            return String()
        case Constant(None | bool()):
            return option
        case Constant():
            return Number(integer=False)
    return option
