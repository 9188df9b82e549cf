"""Write each tool's function, as exactly as it is asked for, and join them into one rule."""

from enum import IntEnum
from typing import NamedTuple

from hermes_xml.grammar.format.tags import NAME_END
from hermes_xml.grammar.format.turn import Level
from hermes_xml.grammar.rules.free_parameters import FreeParameters
from hermes_xml.grammar.rules.key_orders import KEY_SETS, KeyOrders
from hermes_xml.grammar.rules.lark_text import literal
from hermes_xml.grammar.rules.parameters import TypedParameters
from hermes_xml.grammar.rules.rule_book import Rules
from hermes_xml.grammar.rules.schema_location import Relaxed, SchemaLocation
from hermes_xml.grammar.rules.undeclared_words import TOOL_NAMES, other_word
from hermes_xml.grammar.schema.signature import Signature

_COST_OF_READING_FORM = 100  # an `allOf` of a few `oneOf` has dozens, each as slow to read as this much text to compile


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


class Choices(NamedTuple):
    """The choices for a whole function, and for one that the reasoning gives up."""

    whole: dict[str | None, str]
    """By the tool's name. None stands for any undeclared one."""
    unfinished: list[str]


class FunctionWriter:
    """Writes the functions of one request into `rules`. `with_unfinished` adds the starts that reasoning gives up."""

    def __init__(
        self, counts_characters: bool, with_unfinished: bool, strict_keys: int, key_sets: int = KEY_SETS
    ) -> None:
        self.rules = Rules()
        self.strict_keys = strict_keys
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
            return Function(
                signature.name, step, parameters, unfinished, tuple(location.relaxed), like_undeclared=False
            )
        parameters = (
            self._free.bare(signature) if step is Step.MARKUP else self._free.with_required(signature, location)
        )
        unfinished = [self._free.unfinished(signature)] if self._with_unfinished else []
        like_undeclared = parameters == self._free.bare() and TOOL_NAMES.spells(signature.name)
        return Function(signature.name, step, parameters, unfinished, tuple(location.relaxed), like_undeclared)

    def join(self, functions: list[Function], open_names: bool) -> Choices:
        """Each function with its name. With `open_names`, any other name too, with any parameters."""
        if open_names:
            functions = [function for function in functions if not function.like_undeclared]
        choices = Choices({}, [])
        for function in functions:
            name = self.rules.shared("name", literal(function.name + NAME_END))
            choices.whole[function.name] = f"{name} {function.parameters}"
            choices.unfinished.extend(f"{name} {start}" for start in function.unfinished)
        if open_names:
            name = other_word(self.rules, (function.name for function in functions), TOOL_NAMES)
            choices.whole[None] = f"{name} {self._free.bare()}"
            if self._with_unfinished:
                choices.unfinished.append(f"{name} {self._free.unfinished()}")
        return choices
