"""Write each tool's function, as exactly as it is asked for, and join them into one rule."""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from hermes_xml.grammar import limits
from hermes_xml.grammar.format.markup import why_unwritable
from hermes_xml.grammar.format.tags import NAME_END
from hermes_xml.grammar.format.turn import Level
from hermes_xml.grammar.rules.key_orders import KeyOrders, Seen, subsets
from hermes_xml.grammar.rules.lark_text import Ranges, literal, one_of, ranges_of, subtract
from hermes_xml.grammar.rules.parameters import TypedParameters
from hermes_xml.grammar.rules.rule_book import Rules
from hermes_xml.grammar.rules.schema_location import Relaxed, SchemaLocation
from hermes_xml.grammar.rules.undeclared_words import TAG_KEYS, TOOL_NAMES, Alphabet, other_word
from hermes_xml.grammar.schema.signature import Signature

_COST_OF_READING_FORM = 100  # an `allOf` of a few `oneOf` has dozens, each as slow to read as this much text to compile


# `<parameter="key">` and `<parameter=key type="string">` would pass for other keys. The model takes its key for given,
# and the call could never end. So while a required key is lacking, no other key has the characters of such drift.
_NEVER_IN_KEY = '"`='
_ONLY_INSIDE_KEY = " \t:/,\\"
_NEVER_FIRST_IN_KEY = "'()[]{}*"


class Step(IntEnum):
    """How much of a tool's schema its rules enforce. The first two are for tools past the budget."""

    MARKUP = 0
    REQUIRED_KEYS = 1
    TYPES = 2
    SCHEMA = 3


STEP_OF_LEVEL: dict[Level, Step] = {"types": Step.TYPES, "schema": Step.SCHEMA}
_LEVEL_OF_STEP = {step: level for level, step in STEP_OF_LEVEL.items()}


class Function(NamedTuple):
    """One tool's rules, from just after its name."""

    name: str
    step: Step
    parameters: str
    unfinished: list[str]
    """The starts of its parameters that end just after a string's opener."""
    relaxed: tuple[Relaxed, ...]
    like_undeclared: bool
    """The rule for undeclared tools, where there is one, would do for it."""


class Functions(NamedTuple):
    """The tools that a turn may call, each from its name to its last parameter."""

    rules: dict[str, str]
    """`function`, and the rules that it is made of."""
    choices: dict[str | None, str]
    """The choices of `function`, by the tool's name. None stands for any undeclared one."""
    unfinished: list[str]
    """The starts of a function that end just after a string's opener, where the reasoning may give a call up."""
    relaxed: tuple[Relaxed, ...]


class FunctionWriter:
    """Writes the functions of one request into `rules`. `with_unfinished` adds the starts that reasoning gives up."""

    def __init__(
        self, counts_characters: bool, with_unfinished: bool, strict_keys: int, key_sets: int = limits.KEY_SETS
    ) -> None:
        self.rules = Rules()
        self._with_unfinished = with_unfinished
        orders = KeyOrders(self.rules, key_sets, strict_keys)
        self._free = FreeParameters(self.rules, orders)
        self._typed = TypedParameters(self.rules, orders, counts_characters)

    def write(self, signature: Signature, step: Step) -> Function:
        location = SchemaLocation(signature.name, _LEVEL_OF_STEP.get(step, "form"), {}, strict=signature.strict)
        if step >= Step.REQUIRED_KEYS:
            self.rules.charge(_COST_OF_READING_FORM * (len(signature.forms) - 1))
        if step >= Step.TYPES:
            parameters = self._typed.of(signature, location)
            unfinished = self._typed.unfinished(signature, location) if self._with_unfinished else []
            like_undeclared = False
        else:
            free = self._free
            parameters = free.bare(signature) if step is Step.MARKUP else free.with_required(signature, location)
            unfinished = [free.unfinished(signature)] if self._with_unfinished else []
            like_undeclared = parameters == free.bare() and TOOL_NAMES.spells(signature.name)
        return Function(signature.name, step, parameters, unfinished, tuple(location.relaxed), like_undeclared)

    def join(self, functions: list[Function], open_names: bool) -> Functions:
        """Each function with its name. With `open_names`, any other name too, with any parameters."""
        relaxed = tuple(item for function in functions for item in function.relaxed)
        if open_names:
            functions = [function for function in functions if not function.like_undeclared]
        choices: dict[str | None, str] = {}
        unfinished: list[str] = []
        for function in functions:
            name = self.rules.in_tag("name", function.name)
            choices[function.name] = f"{name} {function.parameters}"
            unfinished.extend(f"{name} {start}" for start in function.unfinished)
        if open_names:
            name = other_word(self.rules, (function.name for function in functions), TOOL_NAMES)
            choices[None] = f"{name} {self._free.bare()}"
            if self._with_unfinished:
                unfinished.append(f"{name} {self._free.unfinished()}")
        return Functions(
            {"function": "\n    | ".join(choices.values())} | self.rules.bodies, choices, unfinished, relaxed
        )


def _key_characters(but: str) -> Ranges:
    return subtract(TAG_KEYS.characters, ranges_of(but))


_PLAIN_KEYS = Alphabet(_key_characters(but=_NEVER_IN_KEY + _ONLY_INSIDE_KEY + _NEVER_FIRST_IN_KEY), NAME_END)


class FreeParameters:
    """Writes the untyped parameters of an undeclared tool, or of one past the budget.

    A key may come in any order, and more than once.
    """

    def __init__(self, rules: Rules, orders: KeyOrders) -> None:
        self._rules = rules
        self._orders = orders
        self._words: dict[Alphabet, str] = {}

    def bare(self, signature: Signature | None = None) -> str:
        """A rule for any parameters at all."""
        return self._rules.add("parameters", f"(parameter_open {self._any_key(signature)} value)*")

    def with_required(self, signature: Signature, location: SchemaLocation) -> str:
        """A rule for any parameters, among which stand the required keys of one of the tool's forms."""
        choices = [self._giving(keys, signature, location) for keys in _least_required(signature)]
        return self._rules.either("parameters", *choices)

    def unfinished(self, signature: Signature | None = None) -> str:
        """The start of any parameters, up to a value."""
        return f"{self.bare(signature)} parameter_open {self._any_key(signature)}"

    def _giving(self, required: list[str], signature: Signature, location: SchemaLocation) -> str:
        keys = self._orders.tracked_required(required, location)
        members = {key: f"{self._key(key)} value" for key in keys}
        ambiguous = len(keys) <= limits.MAX_AMBIGUOUS
        other_key = self._other_key(signature, [] if ambiguous else keys) if keys else ""
        after: dict[Seen, str] = {}
        for seen in subsets(keys):
            if len(seen) == len(keys):
                after[seen] = self.bare(signature)
                continue
            name = after[seen] = self._rules.reserve("keys")
            choices = [f"{other_key} value {name}"]
            for key, member in members.items():
                if key not in seen or not ambiguous:
                    choices.append(f"{member} {after[seen | {key}]}")
            self._rules.define(name, (f"parameter_open {choice}" for choice in choices))
        return after[frozenset()]

    def _other_key(self, signature: Signature, excluded: list[str]) -> str:
        """A rule for a key that may stand before a required one."""
        odd_keys = sorted(key for key in signature.keys if not (_PLAIN_KEYS.spells(key) or why_unwritable(key)))
        choices = [other_word(self._rules, excluded, _PLAIN_KEYS) if excluded else self._word(_PLAIN_KEYS)]
        if not all(form.closed for form in signature.forms):
            choices.append(self._phrase)
        return self._rules.either("key", *choices, *(self._key(key) for key in odd_keys if key not in excluded))

    @cached_property
    def _phrase(self) -> str:
        """A rule for a key such as `Bob's size (cm)`. Drift has its marks round a key, and this has them inside."""
        mark = one_of(ranges_of(_ONLY_INSIDE_KEY + _NEVER_FIRST_IN_KEY))
        inner = one_of(_key_characters(but=_NEVER_IN_KEY))
        last = one_of(_key_characters(but=_NEVER_IN_KEY + _ONLY_INSIDE_KEY))
        rest = self._rules.reserve("phrase")
        self._rules.define(rest, [f"{inner} {rest}", f"{last} {literal(NAME_END)}"])
        return self._rules.repeating("phrase", one_of(_PLAIN_KEYS.characters), f"{mark} {rest}")

    def _key(self, key: str) -> str:
        return self._rules.in_tag("key", key)

    def _any_key(self, signature: Signature | None) -> str:
        odd_keys = _odd_keys(signature) if signature else []
        return self._rules.either("key", self._word(TAG_KEYS), *map(self._key, odd_keys))

    def _word(self, alphabet: Alphabet) -> str:
        if alphabet not in self._words:
            self._words[alphabet] = self._rules.repeating("any_key", one_of(alphabet.characters), literal(NAME_END))
        return self._words[alphabet]


def _odd_keys(signature: Signature) -> list[str]:
    """The declared keys that no undeclared key could be, such as `a<b`."""
    if not signature.mentions_bracket:
        return []
    return sorted(key for key in signature.keys if "<" in key and not why_unwritable(key))


def _least_required(signature: Signature) -> list[list[str]]:
    """The required keys of each form, but for the forms that require all of another's and more."""
    forms = [form for form in signature.forms if not any(map(why_unwritable, form.required))]
    least: dict[frozenset[str], list[str]] = {}
    for form in sorted(forms, key=lambda form: len(form.required)):
        if not any(smaller <= form.required for smaller in least):
            least[form.required] = [key for key in form.properties if key in form.required]
    return list(least.values())
