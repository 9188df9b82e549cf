"""Rules for a tool's parameters and their values."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hermes_xml.grammar.format.markup import is_encodable, why_unwritable
from hermes_xml.grammar.rules import number_bounds
from hermes_xml.grammar.rules.key_orders import KeyOrders
from hermes_xml.grammar.rules.lark_text import EMPTY, Rules, join, literal
from hermes_xml.grammar.rules.pattern_automata import Unsupported
from hermes_xml.grammar.rules.strings import Report, Strings, json_spellings
from hermes_xml.grammar.rules.undeclared_words import JSON_KEYS, TAG_KEYS, other_word
from hermes_xml.grammar.schema.shapes import ANY, Array, Constant, Note, Number, Object, Option, Shape, String, possible
from hermes_xml.grammar.schema.toolset import Signature

MAX_ITEMS = 128
MAX_ENUM_CHARS = 100_000
_MAX_PATH = 200

# What `types` leaves to the parser is no relaxation.
_SCHEMA_ONLY = frozenset({"multipleOf", "uniqueItems", "contains", "propertyNames"})


class Relaxed(NamedTuple):
    """A keyword that the level promises and the mask does not enforce, or only in part."""

    tool: str
    path: str
    """The parameter, as in `edits[].range.start`; empty for the arguments as a whole."""
    keyword: str
    reason: str


class _Place(NamedTuple):
    tool: str
    path: str
    bounded: bool
    """Whether bounds, lengths, counts and patterns are enforced."""

    def inside(self, step: str) -> "_Place":
        return self._replace(path=(self.path + step if self.path else step.removeprefix("."))[:_MAX_PATH])


class Values:
    def __init__(self, rules: Rules, counts_characters: bool) -> None:
        self.relaxed: dict[Relaxed, None] = {}
        self._rules = rules
        self._strings = Strings(rules, counts_characters)
        self._orders = KeyOrders(rules)
        self._names: dict[tuple[Shape, bool], str] = {}
        self._declared: dict[Object, dict[str, str]] = {}
        self._waiting: list[tuple[str, list[Option], _Place]] = []

    def parameters(self, signature: Signature, bounded: bool) -> str:
        """A rule for all the parameters of one call."""
        place = _Place(signature.name, "", bounded)
        for note in signature.shape.reading.notes:
            self._report(place, note)
        if signature.dangling:
            self._report(place, Note("$ref", f"{min(signature.dangling)[:80]!r} is not in the schema"))
        choices = [choice for form in signature.forms for choice in self._parameters(form, place)]
        # Containers wait their turn, since references can nest deeper than Python's stack.
        while self._waiting:
            name, options, inner = self._waiting.pop()
            self._rules.define(name, self._json_choices(options, inner))
        return self._rules.add("parameters", *(choice and f"parameter_open {choice}" for choice in choices))

    def unfinished(self, signature: Signature) -> list[str]:
        """Rules for the start of a call's parameters, up to the opener of a string. Ask after `parameters`."""
        rules = []
        for form in signature.forms:
            declared = self._declared[form]
            strings = {
                key: self._key(key)
                for key in declared
                if any(isinstance(option, String) for option in form.properties[key].options)
            }
            if strings:
                rules.append(self._orders.unfinished(declared, strings, "parameter_open"))
        return rules

    def _key(self, key: str) -> str:
        return self._rules.shared("key", literal(key + ">\n"))

    def _report(self, place: _Place, note: Note) -> None:
        if place.bounded or note.keyword not in _SCHEMA_ONLY:
            self.relaxed[Relaxed(place.tool, place.path, *note)] = None

    def _reporter(self, place: _Place) -> Report:
        return partial(self._report, place)

    def _options(self, shape: Shape, place: _Place) -> list[Option]:
        for note in shape.reading.notes:
            self._report(place, note)
        options = possible(shape.options) or list(shape.options)
        if not options:
            self._report(place, Note("type", "no value fits the schema, so any is allowed"))
            return list(ANY.options)
        if sum(len(str(option.value)) for option in options if isinstance(option, Constant)) > MAX_ENUM_CHARS:
            self._report(place, Note("enum", f"its values are longer than {MAX_ENUM_CHARS:,} characters in all"))
            return list(dict.fromkeys(map(_widen, options)))
        return options

    def _parameters(self, form: Object, place: _Place) -> list[str]:
        declared = self._declared[form] = {}
        for key, shape in _usable_properties(form).items():
            inner = place.inside("." + key)
            if reason := why_unwritable(key):
                self._report(inner, Note("properties", f"the key cannot be written: {reason}"))
            else:
                declared[key] = self._rules.add("parameter", f"{self._key(key)} {self._parameter_value(shape, inner)}")
        others = [
            f"{key} {self._parameter_value(shape, place.inside('.*'))}"
            for key, shape in self._other_keys(form, place, lambda: other_word(self._rules, form.properties, TAG_KEYS))
        ]
        return self._orders.members(form, declared, others, "parameter_open", place.bounded, self._reporter(place))

    def _other_keys(
        self, form: Object, place: _Place, undeclared: Callable[[], str], end: str = TAG_KEYS.end
    ) -> list[tuple[str, Shape]]:
        """A rule for each kind of undeclared key, with its value's shape."""
        keys = [(undeclared(), form.additional)] if form.additional and form.additional.options else []
        patterns = [(pattern, shape) for pattern, shape in form.patterns if shape.options]
        if keys and place.bounded and form.key_pattern is not None and not form.properties:
            with suppress(Unsupported):
                keys = [(self._strings.matching(form.key_pattern, literal(end)), keys[0][1])]
        if form.patterns and (keys or len(form.patterns) > 1 or form.properties):
            self._report(place, Note("patternProperties", "a key that fits several schemas may follow any of them"))
        for pattern, shape in patterns:
            try:
                keys.append((self._strings.matching(pattern, literal(end)), shape))
            except Unsupported as error:
                self._report(place, Note("patternProperties", str(error)))
                keys.append((undeclared(), shape))
        return keys

    def _parameter_value(self, shape: Shape, place: _Place) -> str:
        """A value and its closer."""
        options = self._options(shape, place)
        strings = [
            self._strings.raw(option, self._reporter(place)) if place.bounded else "value"
            for option in options
            if isinstance(option, String)
        ]
        if "value" in strings:
            if any(_has_limits(option, place.bounded) for option in options):
                self._report(place, Note("type", "it may be a string, so any text passes"))
            return "value"
        closed = [_raw_constant(option) for option in options if isinstance(option, Constant)]
        choices = [join(text, "value_close") for spellings in closed for text in spellings]
        rest: list[Option] = [option for option in options if not isinstance(option, String | Constant)]
        if rest:
            choices.append(f"{self._json_options(rest, place)} value_close")
        return self._rules.add("value", *strings, *choices) if strings or choices else "value"

    def _json(self, shape: Shape, place: _Place) -> str:
        if shape.free:
            return "json"
        if (shape, place.bounded) not in self._names:
            self._names[shape, place.bounded] = self._json_options(self._options(shape, place), place)
        return self._names[shape, place.bounded]

    def _json_options(self, options: list[Option], place: _Place) -> str:
        if not any(isinstance(option, Array | Object) for option in options):
            return self._rules.add("scalar", *self._json_choices(options, place))
        name = self._rules.reserve("container")
        self._waiting.append((name, options, place))
        return name

    def _json_choices(self, options: list[Option], place: _Place) -> list[str]:
        choices: list[str] = []
        for option in options:
            match option:
                case Constant():
                    choices += map(literal, _json_constant(option))
                case Number():
                    choices += self._number(option, place)
                case String():
                    report = self._reporter(place)
                    choices.append(self._strings.quoted(option, report) if place.bounded else "json_string")
                case Array():
                    choices.append(self._array(option, place))
                case Object():
                    choices += self._object(option, place)
        return choices

    def _number(self, number: Number, place: _Place) -> list[str]:
        if place.bounded and number.whole_step:
            number = replace(number, integer=True)
        unbounded = ["json_integer" if number.integer else "json_number"]
        if not place.bounded:
            return unbounded
        for keyword, side, bound in (("minimum", "low", number.low), ("maximum", "high", number.high)):
            if bound and number_bounds.is_too_long(bound):
                self._report(place, Note(keyword, f"it has more than {number_bounds.MAX_DIGITS} digits"))
                number = replace(number, low=None) if side == "low" else replace(number, high=None)
        if not (number.low or number.high):
            return unbounded
        if not (spellings := number_bounds.spellings(number)):
            self._report(place, Note("minimum", "no number is within the bounds, so any is allowed"))
            return unbounded
        return [self._rules.shared("number", *(f"/{spelling}/" for spelling in spellings))]

    def _array(self, array: Array, place: _Place) -> str:
        low, high = (array.min_items, array.max_items) if place.bounded or array.constant else (0, None)
        # No item can follow one that may have no value.
        possible_items = next((n for n, s in enumerate((*array.prefix, array.items)) if not s.options), None)
        if possible_items is not None:
            high = possible_items if high is None else min(high, possible_items)
        if low > len(array.prefix) + MAX_ITEMS or (high is not None and low > high):
            self._report(place, Note("minItems", f"it is above {MAX_ITEMS}, or no array is that long"))
            low = 0
        if high is not None and high > len(array.prefix) + MAX_ITEMS:
            self._report(place, Note("maxItems", f"it is above {MAX_ITEMS}"))
            high = None
        if high == 0:
            return '"[" blank "]"'

        inner = place.inside("[]")
        first, *prefix = (self._json(shape, inner) for shape in (array.prefix or (array.items,))[:high])
        listed = 1 + len(prefix)
        rest = EMPTY
        if high is None or high > listed:
            item = self._rules.add("item", f"comma {self._json(array.items, inner)}")
            least = max(0, low - listed)
            rest = f"{item}{{{least},{'' if high is None else high - listed}}}"
        for position in range(len(prefix), 0, -1):
            rest = self._rules.add("items", join("comma", prefix[position - 1], rest), *[EMPTY] * (position >= low))
        return f'"[" blank ({join(first, rest)} blank){"?" * (low == 0)} "]"'

    def _object(self, form: Object, place: _Place) -> list[str]:
        declared = {}
        for key, shape in _usable_properties(form).items():
            name = self._rules.shared("key", *map(literal, _json_constant(Constant(key))))
            declared[key] = self._rules.add("member", f"{name} colon {self._json(shape, place.inside('.' + key))}")

        def undeclared() -> str:
            return other_word(self._rules, form.properties, JSON_KEYS) if form.properties else "json_string_rest"

        others = [
            f'"\\"" {key} colon {self._json(shape, place.inside(".*"))}'
            for key, shape in self._other_keys(form, place, undeclared, JSON_KEYS.end)
        ]
        members = self._orders.members(form, declared, others, "comma", place.bounded, self._reporter(place))
        filled = [choice for choice in members if choice]
        choices = [f'"{{" blank {self._rules.add("members", *filled)} blank "}}"'] if filled else []
        return choices + ['"{" blank "}"'] * (EMPTY in members)


def _usable_properties(form: Object) -> dict[str, Shape]:
    return {key: shape for key, shape in form.properties.items() if shape.options or key in form.required}


def _has_limits(option: Option, bounded: bool) -> bool:
    """Whether some JSON of the option's type does not fit it."""
    match option:
        case Number():
            return bounded and bool(option.low or option.high)
        case Array():
            counted = bounded and (option.min_items > 0 or option.max_items is not None)
            return counted or bool(option.prefix) or not option.items.free
        case Object():
            return bool(option.properties or option.patterns) or option.additional is not ANY
    return False


def _widen(option: Option) -> Option:
    if not isinstance(option, Constant) or option.value is None or isinstance(option.value, bool):
        return option
    return String() if isinstance(option.value, str) else Number(integer=False)


def _json_constant(constant: Constant) -> list[str]:
    value = constant.value
    if isinstance(value, str):
        return [f'"{spelling}"' for spelling in json_spellings(value)]
    if isinstance(value, float) and value.is_integer():
        return [json.dumps(value), str(int(value))]
    return [json.dumps(value)]


def _raw_constant(constant: Constant) -> list[str]:
    value = constant.value
    if isinstance(value, str):
        return [literal(value)] if is_encodable(value) else []
    # Qwen3.5's template writes True, False and None.
    return [literal(text) for text in dict.fromkeys([*_json_constant(constant), str(value)])]
