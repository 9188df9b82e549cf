"""Derive one request's rules from hermes_xml.lark, its tools and its turn."""

import math
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from hermes_xml.grammar import limits
from hermes_xml.grammar.format.lark_files import load
from hermes_xml.grammar.format.tags import NAME_END
from hermes_xml.grammar.format.turn import Turn
from hermes_xml.grammar.rules.budget import limit_beside, within_budget
from hermes_xml.grammar.rules.functions import STEP_OF_LEVEL, Functions, FunctionWriter, Step
from hermes_xml.grammar.rules.lark_text import literal
from hermes_xml.grammar.rules.rule_book import TooCostly
from hermes_xml.grammar.rules.turn_rules import turn_rules
from hermes_xml.grammar.rules.undeclared_words import TAG_KEYS, other_word
from hermes_xml.grammar.schema.signature import Signature
from hermes_xml.grammar.schema.toolset import ToolError, Toolset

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
    functions = _function_rules(toolset, turn, counts_characters, cost_limit)
    own = turn_rules(turn, formatted_answer, functions.unfinished)
    fixed = {name: body for name, body in load("hermes_xml.lark", "mask.lark").items() if name not in _REPLACED}
    if turn.markup_only:
        fixed |= load("form.lark")
    fixed = {name: body for name, body in fixed.items() if name not in own and name not in functions.rules}
    return RequestRules(own, fixed, functions, load("json.lark"))


def _function_rules(toolset: Toolset, turn: Turn, counts_characters: bool, cost_limit: bool) -> Functions:
    """A strict or named tool is never relaxed."""
    if turn.markup_only:
        return _markup_rules(toolset, turn, counts_characters)
    step = STEP_OF_LEVEL[turn.level]
    wanted = {tool: Step.SCHEMA if tool.strict else step for tool in _chosen(toolset, turn)}
    all_strict = all(tool.strict for tool in wanted)
    open_names = turn.level != "schema" and not turn.must_call and not all_strict
    new_writer = partial(FunctionWriter, counts_characters, turn.reasoning != "closed")
    strict_limit = limits.COST_LIMIT if cost_limit else limits.MAX_UNBUDGETED_STRICT
    # Strict tools go first, with as many keys in any order as the limit allows. The last try cannot fail.
    for strict_keys in limits.STRICT_KEYS:
        writer = new_writer(strict_keys)
        limit = math.inf if strict_keys == limits.STRICT_KEYS[-1] else strict_limit
        with suppress(TooCostly), writer.rules.limited_to(limit):
            written = {tool: writer.write(tool, Step.SCHEMA) for tool in wanted if tool.strict}
            break

    may_relax = cost_limit and turn.tool is None and not all_strict
    limit = limit_beside(writer.rules.total_cost) if may_relax else math.inf
    with suppress(TooCostly), writer.rules.limited_to(limit):
        return writer.join([written.get(tool) or writer.write(tool, step) for tool, step in wanted.items()], open_names)
    return within_budget(new_writer(strict_keys, limits.SPARE_KEY_SETS), wanted, open_names)


def tools_with_rules(toolset: Toolset, turn: Turn) -> list[Signature]:
    """The tools whose schemas the grammar depends on."""
    return [tool for tool in _chosen(toolset, turn) if tool.has_grammar or not turn.markup_only]


def _markup_rules(toolset: Toolset, turn: Turn, counts_characters: bool) -> Functions:
    """What a request changes in form.lark: a named tool is the only name, and a custom tool keeps its own grammar."""
    writer = FunctionWriter(counts_characters, turn.reasoning != "closed", limits.MAX_REQUIRED)
    written = [writer.write(tool, Step.SCHEMA) for tool in tools_with_rules(toolset, turn)]
    relaxed = tuple(item for function in written for item in function.relaxed)
    custom = [function for function in written if not function.relaxed]
    joined = writer.join(custom, open_names=False)
    if turn.tool is not None and custom:
        return joined._replace(rules=joined.rules | {"unmasked_call": "call"})
    if turn.tool is not None:
        tool_name = literal(turn.tool + NAME_END)
    elif custom:
        tool_name = other_word(writer.rules, (function.name for function in custom), TAG_KEYS)
    else:
        return Functions({}, {}, [], relaxed)
    function = "\n    | ".join([*joined.choices.values(), "tool_name parameter*"])
    return joined._replace(rules={"function": function, "tool_name": tool_name} | writer.rules.bodies, relaxed=relaxed)


def _chosen(toolset: Toolset, turn: Turn) -> list[Signature]:
    if turn.tool is None:
        return list(toolset.signatures.values())
    if turn.tool not in toolset.signatures:
        reason = next((reason for name, reason in toolset.skipped if name == turn.tool), "it is not in the tools")
        raise ToolError(f"tool_choice names {turn.tool[:80]!r}, but {reason}")
    return [toolset.signatures[turn.tool]]
