"""Rules for a tool's parameters at the levels `types` and `schema`: its keys, each with a value of its type."""

from hermes_xml.grammar.format.markup import is_encodable, why_unwritable
from hermes_xml.grammar.format.tags import NAME_END, PARAMETER
from hermes_xml.grammar.rules.json_values import JsonValues, json_spellings
from hermes_xml.grammar.rules.key_orders import KeyOrders, Members
from hermes_xml.grammar.rules.lark_text import EMPTY, join, literal
from hermes_xml.grammar.rules.options import usable_options, usable_properties
from hermes_xml.grammar.rules.other_keys import other_keys
from hermes_xml.grammar.rules.patterns import Patterns
from hermes_xml.grammar.rules.rule_book import Rules
from hermes_xml.grammar.rules.schema_location import SchemaLocation
from hermes_xml.grammar.rules.strings import Strings
from hermes_xml.grammar.rules.undeclared_words import TAG_KEYS
from hermes_xml.grammar.schema.shapes import ANY, Array, Constant, Number, Object, Option, Shape, String
from hermes_xml.grammar.schema.signature import Signature

_LONG_ENUM = 32


class TypedParameters:
    """Writes the parameters of one request's tools, which share their rules and allowances."""

    def __init__(self, rules: Rules, orders: KeyOrders, counts_characters: bool) -> None:
        self._rules = rules
        self._patterns = Patterns(rules)
        self._strings = Strings(rules, self._patterns, counts_characters)
        self._orders = orders
        self._json = JsonValues(rules, self._patterns, self._strings, orders)
        self._declared: dict[Object, dict[str, str]] = {}
        self._long_enums: dict[Shape, str] = {}

    def of(self, signature: Signature, location: SchemaLocation) -> str:
        """A rule for all the parameters of one call."""
        for note in signature.shape.reading.notes:
            location.report(*note)
        if signature.dangling:
            location.report("$ref", f"{min(signature.dangling)[:80]!r} is not in the schema")
        self._json.begin()
        self._long_enums.clear()
        orders = [order for form in signature.forms for order in self._orders_of(signature, form, location)]
        self._json.finish()
        choices = (EMPTY if order == EMPTY else f"parameter_open {order}" for order in orders)
        return self._rules.add("parameters", *choices)

    def unfinished(self, signature: Signature, location: SchemaLocation) -> list[str]:
        """Rules for the start of a call's parameters, up to the opener of a string. Ask after `of`."""
        rules = []
        for form in signature.forms:
            declared = self._declared[form]
            strings = {
                key: self._key(key)
                for key in declared
                if any(isinstance(option, String) for option in form.properties[key].options)
            }
            if strings:
                rules.append(self._orders.unfinished(form, Members(declared, [], "parameter_open"), strings, location))
        return rules

    def _key(self, key: str) -> str:
        return self._rules.shared("key", literal(key + NAME_END))

    def _orders_of(self, signature: Signature, form: Object, location: SchemaLocation) -> list[str]:
        declared = self._declared[form] = {}
        others = []
        for key, shape in usable_properties(form).items():
            if reason := why_unwritable(key):
                location.key(key).report("properties", f"the key cannot be written: {reason}")
                continue
            values = [self._value(shape, location.key(key))]
            if spellings := signature.absent_spellings(key):
                if _bears_on_others(key, form, location):
                    others.append(f"{self._key(key)} {self._absent(spellings)}")
                else:
                    values.append(self._absent(spellings))
            declared[key] = join(self._key(key), self._rules.either("optional", *values))
        others += [
            f"{key} {self._value(shape, location.other_key())}"
            for key, shape in other_keys(self._rules, self._patterns, form, TAG_KEYS, location)
        ]
        return self._orders.choices(form, Members(declared, others, "parameter_open"), location)

    def _absent(self, spellings: tuple[str, ...]) -> str:
        """The values that mean "not given", with their closer. An empty one may lack its own line."""
        choices = [join(literal(spelling), "value_close") for spelling in spellings]
        if "" in spellings:
            choices.append(literal(f"{PARAMETER.close}\n"))
        return self._rules.add("absent", *choices)

    def _value(self, shape: Shape, location: SchemaLocation) -> str:
        """A value and its closer."""
        if len(shape.options) < _LONG_ENUM:
            return self._new_value(shape, location)
        if shape not in self._long_enums:  # a thousand keys may refer to it
            self._long_enums[shape] = self._new_value(shape, location)
        return self._long_enums[shape]

    def _new_value(self, shape: Shape, location: SchemaLocation) -> str:
        options = usable_options(shape, location)
        choices = [self._strings.raw(option, location) for option in options if isinstance(option, String)]
        if "value" in choices:
            if any(_has_limits(option, location) for option in options):
                location.report("type", "it may be a string, so any text passes")
            return "value"
        for option in options:
            if isinstance(option, Constant):
                choices += [join(literal(text), "value_close") for text in _raw_spellings(option)]
        as_json: list[Option] = [option for option in options if not isinstance(option, String | Constant)]
        if as_json:
            choices.append(f"{self._json.any_of(as_json, location)} value_close")
        return self._rules.add("value", *choices) if choices else "value"


def _bears_on_others(key: str, form: Object, location: SchemaLocation) -> bool:
    """Whether giving the key asks for another or bars one, as `dependentRequired: {key: [other]}` does."""
    asks = any(key == trigger for trigger, _ in form.dependencies)
    bars = any(key in clash for clash in form.clashes)
    return asks or bars or (location.enforces_bounds and form.max_keys is not None)


def _has_limits(option: Option, location: SchemaLocation) -> bool:
    """Whether some JSON of the option's type does not fit it."""
    match option:
        case Number():
            return location.enforces_bounds and bool(option.low or option.high)
        case Array():
            counted = option.min_items > 0 or option.max_items is not None
            return (location.enforces_bounds and counted) or bool(option.prefix) or not option.items.free
        case Object():
            return bool(option.properties or option.patterns) or option.additional is not ANY
    return False


def _raw_spellings(constant: Constant) -> list[str]:
    value = constant.value
    if isinstance(value, str):
        return [value] if is_encodable(value) else []
    # Qwen3.5's template writes True, False and None.
    return [*json_spellings(value), str(value)]
