"""Rules for the values that are written as JSON: all but a parameter's own string."""

import json
from dataclasses import replace

from hermes_xml.grammar.format.markup import is_encodable
from hermes_xml.grammar.rules import number_bounds
from hermes_xml.grammar.rules.key_orders import KeyOrders, Members
from hermes_xml.grammar.rules.lark_text import EMPTY, join, literal, times
from hermes_xml.grammar.rules.options import usable_options, usable_properties
from hermes_xml.grammar.rules.other_keys import other_keys
from hermes_xml.grammar.rules.patterns import QUOTE, Patterns
from hermes_xml.grammar.rules.rule_book import Rules
from hermes_xml.grammar.rules.schema_location import SchemaLocation
from hermes_xml.grammar.rules.strings import Strings
from hermes_xml.grammar.rules.undeclared_words import JSON_KEYS
from hermes_xml.grammar.schema.shapes import Array, Constant, Number, Object, Option, Shape, String

MAX_ITEMS = 128


class JsonValues:
    """Writes the JSON values of one request. An array or object gets its name at once, and its body in `finish`."""

    def __init__(self, rules: Rules, patterns: Patterns, strings: Strings, orders: KeyOrders) -> None:
        self._rules = rules
        self._patterns = patterns
        self._strings = strings
        self._orders = orders
        self._names: dict[Shape, str] = {}
        self._waiting: list[tuple[str, list[Option], SchemaLocation]] = []

    def begin(self) -> None:
        """Start on a tool. The last one may have been given up with rules still unwritten."""
        self._names.clear()
        self._waiting.clear()

    def any_of(self, options: list[Option], location: SchemaLocation) -> str:
        if not any(isinstance(option, Array | Object) for option in options):
            return self._rules.either("scalar", *self._choices(options, location))
        # Containers wait their turn, since references can nest deeper than Python's stack.
        name = self._rules.reserve("container")
        self._waiting.append((name, options, location))
        return name

    def finish(self) -> None:
        while self._waiting:
            name, options, location = self._waiting.pop()
            self._rules.define(name, self._choices(options, location))

    def _value(self, shape: Shape, location: SchemaLocation) -> str:
        if shape.free:
            return "json"
        if shape not in self._names:
            self._names[shape] = self.any_of(usable_options(shape, location), location)
        return self._names[shape]

    def _choices(self, options: list[Option], location: SchemaLocation) -> list[str]:
        choices: list[str] = []
        for option in options:
            match option:
                case Constant():
                    choices += map(literal, json_spellings(option.value))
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
        listed = [self._value(shape, inner) for shape in (array.prefix or (array.items,))[:high]]
        rest = EMPTY
        if high is None or high > len(listed):
            item = self._rules.add("item", f"comma {self._value(array.items, inner)}")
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
        for key, shape in usable_properties(form).items():
            name = self._rules.shared("key", *map(literal, json_spellings(key)))
            declared[key] = f"{name} colon {self._value(shape, location.key(key))}"
        others = [
            f"{literal(QUOTE)} {key} colon {self._value(shape, location.other_key())}"
            for key, shape in other_keys(self._rules, self._patterns, form, JSON_KEYS, location)
        ]
        orders = self._orders.choices(form, Members(declared, others, "comma"), location)
        choices = []
        if filled := [order for order in orders if order != EMPTY]:
            choices.append(join("object_open", self._rules.add("members", *filled), "object_close"))
        if EMPTY in orders:
            choices.append("empty_object")
        return choices


def json_spellings(value: bool | int | float | str | None) -> list[str]:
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
    too_long = f"it has more than {number_bounds.MAX_DIGITS} digits"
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
    countable = len(array.prefix) + MAX_ITEMS
    if low > countable or (high is not None and low > high):
        location.report("minItems", f"it is above {MAX_ITEMS}, or no array is that long")
        low = 0
    if high is not None and high > countable:
        location.report("maxItems", f"it is above {MAX_ITEMS}")
        high = None
    return low, high
