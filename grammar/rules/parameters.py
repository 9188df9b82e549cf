"""Rules for a tool's parameters at the levels `types` and `schema`: its keys, each with a value of its type."""

import json
from contextlib import suppress
from dataclasses import replace

from hermes_xml.grammar import limits
from hermes_xml.grammar.format.markup import is_encodable, why_unwritable
from hermes_xml.grammar.format.tags import PARAMETER
from hermes_xml.grammar.rules import number_bounds
from hermes_xml.grammar.rules.key_orders import KeyOrders, Members
from hermes_xml.grammar.rules.lark_text import EMPTY, QUOTE, join, literal, times
from hermes_xml.grammar.rules.patterns import Patterns
from hermes_xml.grammar.rules.rule_book import Rules
from hermes_xml.grammar.rules.schema_location import SchemaLocation
from hermes_xml.grammar.rules.strings import Strings
from hermes_xml.grammar.rules.undeclared_words import JSON_KEYS, TAG_KEYS, Alphabet, other_word
from hermes_xml.grammar.schema.regexes import Unsupported
from hermes_xml.grammar.schema.shapes import ANY, Array, Constant, Number, Object, Option, Shape, String, possible
from hermes_xml.grammar.schema.signature import Signature

_LONG_ENUM = 32


class TypedParameters:
    """Writes the parameters of one request's tools, which share their rules and allowances.

    A parameter's own string is raw, and any other value is JSON.
    """

    def __init__(self, rules: Rules, orders: KeyOrders, counts_characters: bool) -> None:
        self._rules = rules
        self._patterns = Patterns(rules)
        self._strings = Strings(rules, self._patterns, counts_characters)
        self._orders = orders
        self._declared: dict[Object, dict[str, str]] = {}
        self._long_enums: dict[Shape, str] = {}
        self._json_rules: dict[Shape, str] = {}
        self._containers: list[tuple[str, list[Option], SchemaLocation]] = []
        """Arrays and objects that have a name, and no body yet."""

    def of(self, signature: Signature, location: SchemaLocation) -> str:
        """A rule for all the parameters of one call."""
        for note in signature.shape.reading.notes:
            location.report(*note)
        if signature.dangling:
            location.report("$ref", f"{min(signature.dangling)[:80]!r} is not in the schema")
        # The last tool may have been given up with rules still unwritten.
        self._long_enums, self._json_rules, self._containers = {}, {}, []
        orders = [order for form in signature.forms for order in self._orders_of(signature, form, location)]
        while self._containers:
            name, options, place = self._containers.pop()
            self._rules.define(name, self._json_choices(options, place))
        choices = (EMPTY if order == EMPTY else f"parameter_open {order}" for order in orders)
        return self._rules.add("parameters", *choices)

    def unfinished(self, signature: Signature, location: SchemaLocation) -> list[str]:
        """Rules for the start of a call's parameters, up to the opener of a string. Ask after `of`."""
        rules = []
        for form in signature.forms:
            declared = self._declared[form]
            strings = {
                key: self._rules.in_tag("key", key)
                for key in declared
                if any(isinstance(option, String) for option in form.properties[key].options)
            }
            if strings:
                rules.append(self._orders.unfinished(form, Members(declared, [], "parameter_open"), strings, location))
        return rules

    def _orders_of(self, signature: Signature, form: Object, location: SchemaLocation) -> list[str]:
        declared = self._declared[form] = {}
        others = []
        for key, shape in _usable_properties(form).items():
            if reason := why_unwritable(key):
                location.key(key).report("properties", f"the key cannot be written: {reason}")
                continue
            values = [self._value(shape, location.key(key))]
            if spellings := signature.absent_spellings(key):
                if _bears_on_others(key, form, location):
                    others.append(f"{self._rules.in_tag('key', key)} {self._absent(spellings)}")
                else:
                    values.append(self._absent(spellings))
            declared[key] = join(self._rules.in_tag("key", key), self._rules.either("optional", *values))
        others += [
            f"{key} {self._value(shape, location.other_key())}"
            for key, shape in self._other_keys(form, TAG_KEYS, location)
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
        options = _usable_options(shape, location)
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
            choices.append(f"{self._json_any_of(as_json, location)} value_close")
        return self._rules.add("value", *choices) if choices else "value"

    def _json_any_of(self, options: list[Option], location: SchemaLocation) -> str:
        if not any(isinstance(option, Array | Object) for option in options):
            return self._rules.either("scalar", *self._json_choices(options, location))
        # Containers wait their turn, since references can nest deeper than Python's stack.
        name = self._rules.reserve("container")
        self._containers.append((name, options, location))
        return name

    def _json_value(self, shape: Shape, location: SchemaLocation) -> str:
        if shape.free:
            return "json"
        if shape not in self._json_rules:
            self._json_rules[shape] = self._json_any_of(_usable_options(shape, location), location)
        return self._json_rules[shape]

    def _json_choices(self, options: list[Option], location: SchemaLocation) -> list[str]:
        choices: list[str] = []
        for option in options:
            match option:
                case Constant():
                    choices += map(literal, _json_spellings(option.value))
                case Number():
                    choices.append(self._number(option, location))
                case String():
                    choices.append(self._strings.quoted(option, location))
                case Array():
                    choices += self._array(option, location)
                case Object():
                    choices += self._object(option, location)
        return choices

    def _number(self, number: Number, location: SchemaLocation) -> str:
        number = _enforced_bounds(number, location)
        if number.low or number.high:
            if spellings := number_bounds.spellings(number):
                return self._rules.shared("number", *(f"/{spelling}/" for spelling in spellings))
            location.report("minimum", "no number is within the bounds, so any is allowed")
        return "json_integer" if number.integer else "json_number"

    def _array(self, array: Array, location: SchemaLocation) -> list[str]:
        low, high = _enforced_counts(array, location)
        if high == 0:
            return ["empty_array"]
        inner = location.item()
        listed = [self._json_value(shape, inner) for shape in (array.prefix or (array.items,))[:high]]
        rest = EMPTY
        if high is None or high > len(listed):
            item = self._rules.add("item", f"comma {self._json_value(array.items, inner)}")
            most = None if high is None else high - len(listed)
            rest = item + times(max(0, low - len(listed)), most)
        for position in reversed(range(1, len(listed))):
            choices = [join("comma", listed[position], rest)]
            if position >= low:
                choices.append(EMPTY)
            rest = self._rules.add("items", *choices)
        filled = join("array_open", listed[0], rest, "array_close")
        return [filled] if low else [filled, "empty_array"]

    def _object(self, form: Object, location: SchemaLocation) -> list[str]:
        declared = {}
        for key, shape in _usable_properties(form).items():
            name = self._rules.shared("key", *map(literal, _json_spellings(key)))
            declared[key] = f"{name} colon {self._json_value(shape, location.key(key))}"
        others = [
            f"{literal(QUOTE)} {key} colon {self._json_value(shape, location.other_key())}"
            for key, shape in self._other_keys(form, JSON_KEYS, location)
        ]
        orders = self._orders.choices(form, Members(declared, others, "comma"), location)
        choices = []
        if filled := [order for order in orders if order != EMPTY]:
            choices.append(join("object_open", self._rules.add("members", *filled), "object_close"))
        if EMPTY in orders:
            choices.append("empty_object")
        return choices

    def _other_keys(self, form: Object, alphabet: Alphabet, location: SchemaLocation) -> list[tuple[str, Shape]]:
        """A rule for each kind of undeclared key and its end, with the shape of its value."""

        def any_undeclared() -> str:
            if alphabet.rest and not form.properties:
                return alphabet.rest
            return other_word(self._rules, form.properties, alphabet)

        kinds = []
        if form.additional and form.additional.options:
            key = any_undeclared()
            if location.enforces_bounds and form.key_pattern is not None and not form.properties:
                with suppress(Unsupported):
                    key = self._patterns.matching((form.key_pattern,), alphabet.end)
            kinds.append((key, form.additional))
        if form.patterns and (kinds or len(form.patterns) > 1 or form.properties):
            location.report("patternProperties", "a key that fits several schemas may follow any of them")
        for pattern, shape in form.patterns:
            if not shape.options:
                continue
            try:
                kinds.append((self._patterns.matching((pattern,), alphabet.end), shape))
            except Unsupported as error:
                location.report("patternProperties", str(error))
                kinds.append((any_undeclared(), shape))
        return kinds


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
    return [*_json_spellings(value), str(value)]


def _json_spellings(value: bool | int | float | str | None) -> list[str]:
    """A scalar as JSON writers spell it: `"é"` and `"\\u00e9"`, or `5.0` and `5`."""
    spellings = [json.dumps(value)]
    if isinstance(value, str) and is_encodable(value):
        spellings.insert(0, json.dumps(value, ensure_ascii=False))
    if isinstance(value, float) and value.is_integer():
        spellings.append(str(int(value)))
    return list(dict.fromkeys(spellings))


def _enforced_bounds(number: Number, location: SchemaLocation) -> Number:
    if not location.enforces_bounds:
        return Number(number.integer)
    too_long = f"it has more than {limits.MAX_DIGITS} digits"
    if number.low and number_bounds.is_too_long(number.low):
        location.report("minimum", too_long)
        number = replace(number, low=None)
    if number.high and number_bounds.is_too_long(number.high):
        location.report("maximum", too_long)
        number = replace(number, high=None)
    return replace(number, integer=number.integer or number.whole)


def _enforced_counts(array: Array, location: SchemaLocation) -> tuple[int, int | None]:
    low, high = 0, None
    if location.enforces_bounds or array.constant:
        low, high = array.min_items, array.max_items
    for position, shape in enumerate((*array.prefix, array.items)):
        if not shape.options:  # no item can follow one that may have no value
            high = position if high is None else min(high, position)
            break
    countable = len(array.prefix) + limits.MAX_ITEMS
    if low > countable or (high is not None and low > high):
        location.report("minItems", f"it is above {limits.MAX_ITEMS}, or no array is that long")
        low = 0
    if high is not None and high > countable:
        location.report("maxItems", f"it is above {limits.MAX_ITEMS}")
        high = None
    return low, high


def _usable_options(shape: Shape, location: SchemaLocation) -> list[Option]:
    """The shape's options, made wider where the mask would have no way on, or too many."""
    for note in shape.reading.notes:
        location.report(*note)
    options = possible(shape.options) or list(shape.options)
    if not options:
        location.report("type", "no value fits the schema, so any is allowed")
        return list(ANY.options)
    enum_chars = sum(len(str(option.value)) for option in options if isinstance(option, Constant))
    if enum_chars > limits.MAX_ENUM_CHARS:
        location.report("enum", f"its values are longer than {limits.MAX_ENUM_CHARS:,} characters in all")
        return list(dict.fromkeys(map(_whole_type, options)))
    return options


def _usable_properties(form: Object) -> dict[str, Shape]:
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
