"""Derive one request's rules from hermes_xml.lark, its tools and its turn."""

from typing import NamedTuple

from hermes_xml.grammar.format.lark_files import load
from hermes_xml.grammar.format.turn import Turn
from hermes_xml.grammar.rules.functions import Functions, function_rules
from hermes_xml.grammar.rules.turn_rules import turn_rules
from hermes_xml.grammar.schema.toolset import Toolset

_FREE_TEXT = frozenset({"free_text", "value_text", "FREE_TEXT", "VALUE_TEXT"})
# `start` and `function`, and the rules that only their general forms use.
_REPLACED = frozenset({"start", "function", "prose", "parameter", "NAME", "KEY"}) | _FREE_TEXT


class RequestRules(NamedTuple):
    """A request's rules in xgrammar's Lark, by where they come from."""

    turn: dict[str, str]
    format: dict[str, str]
    functions: Functions
    json: dict[str, str]

    @property
    def bodies(self) -> dict[str, str]:
        return self.turn | self.format | self.functions.rules | self.json


def request_rules(
    toolset: Toolset,
    turn: Turn,
    *,
    formatted_answer: bool = False,
    counts_characters: bool = True,
    cost_limit: bool = True,
) -> RequestRules:
    """The rules of a whole turn, reasoning included.

    With `formatted_answer`, a turn that makes no call must fit the rule `@answer`. `counts_characters` says
    whether the engine can count a string's length cheaply. With `cost_limit`, tools that would take too long to
    compile are relaxed.
    """
    if turn.level == "off":
        raise ValueError("there is no grammar at the level 'off'")
    functions = function_rules(toolset, turn, counts_characters, cost_limit)
    own = turn_rules(turn, formatted_answer, functions.unfinished)
    fixed = {name: body for name, body in load("hermes_xml.lark", "mask.lark").items() if name not in _REPLACED}
    if turn.markup_only:
        fixed |= load("form.lark")
    fixed = {name: body for name, body in fixed.items() if name not in own and name not in functions.rules}
    return RequestRules(own, fixed, functions, load("json.lark"))
