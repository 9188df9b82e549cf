"""Derive one request's Lark from hermes_xml.lark, its tools and its turn."""

from dataclasses import dataclass

from hermes_xml.grammar.format.lark_files import load, source
from hermes_xml.grammar.format.turn import Turn
from hermes_xml.grammar.rules.functions import function_rules
from hermes_xml.grammar.rules.schema_location import Relaxed
from hermes_xml.grammar.rules.turn_rules import turn_rules
from hermes_xml.grammar.schema.toolset import Toolset

_FREE_TEXT = frozenset({"free_text", "value_text", "FREE_TEXT", "VALUE_TEXT"})
# `start` and `function`, and the rules that only their general forms use.
_REPLACED = frozenset({"start", "function", "prose", "parameter", "NAME", "KEY"}) | _FREE_TEXT


@dataclass(frozen=True)
class RequestGrammar:
    """Lark in xgrammar's dialect. `logits` supplies the free-text rules that it names with `@`."""

    lark: str
    relaxed: tuple[Relaxed, ...]


def specialise(
    toolset: Toolset,
    turn: Turn,
    *,
    formatted_answer: bool = False,
    counts_characters: bool = True,
    cost_limit: bool = True,
) -> RequestGrammar:
    """The grammar of a whole turn, reasoning included.

    With `formatted_answer`, a turn that makes no call must fit the rule `@answer`. `counts_characters` says
    whether the engine can count a string's length cheaply. With `cost_limit`, tools that would take too long to
    compile are relaxed.
    """
    if turn.level == "off":
        raise ValueError("there is no grammar at the level 'off'")
    functions = function_rules(toolset, turn, counts_characters, cost_limit)
    own = turn_rules(turn, formatted_answer, functions.unfinished)
    fixed = {name: body for name, body in load("hermes_xml.lark", "mask.lark").items() if name not in _REPLACED}
    return RequestGrammar(source(own | fixed | functions.rules), functions.relaxed)
