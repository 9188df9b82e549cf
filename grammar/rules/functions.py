"""The rule `function`: each tool that a turn may call, from its name to its last parameter."""

from typing import NamedTuple

from hermes_xml.grammar.format.lark_files import load
from hermes_xml.grammar.format.tags import NAME_END
from hermes_xml.grammar.format.turn import Turn
from hermes_xml.grammar.rules.lark_text import Rules, literal
from hermes_xml.grammar.rules.parameters import TypedParameters
from hermes_xml.grammar.rules.places import Place, Relaxed
from hermes_xml.grammar.rules.undeclared_words import TAG_KEYS, TOOL_NAMES, other_word
from hermes_xml.grammar.schema.toolset import Signature, ToolError, Toolset


class Functions(NamedTuple):
    rules: dict[str, str]
    """`function`, and the rules that it is made of."""
    unfinished: list[str]
    """The starts of a function that end just after a string's opener, where the reasoning may give a draft up."""
    relaxed: tuple[Relaxed, ...]


def function_rules(toolset: Toolset, turn: Turn, counts_characters: bool, cost_limit: bool = True) -> Functions:
    signatures = _chosen(toolset, turn)
    rules = Rules()
    parameters = TypedParameters(rules, counts_characters)
    relaxed: dict[Relaxed, None] = {}
    functions, drafts = [], []
    for signature in signatures:
        name = rules.shared("name", literal(signature.name + NAME_END))
        place = Place(signature.name, "schema" if signature.strict else turn.level, relaxed)
        functions.append(f"{name} {parameters.of(signature, place)}")
        if turn.reasoning != "closed":
            drafts += [f"{name} {start}" for start in parameters.unfinished(signature)]
    if turn.level != "schema" and not turn.must_call and not all(signature.strict for signature in signatures):
        opener = f"parameter_open {other_word(rules, (), TAG_KEYS)}"
        functions.append(f"{other_word(rules, toolset.signatures, TOOL_NAMES)} ({opener} value)*")
        drafts.append(f"{functions[-1]} {opener}")
    return Functions(
        {"function": "\n    | ".join(functions)} | rules.bodies | load("json.lark"), drafts, tuple(relaxed)
    )


def _chosen(toolset: Toolset, turn: Turn) -> list[Signature]:
    if turn.tool is None:
        return list(toolset.signatures.values())
    if turn.tool not in toolset.signatures:
        reason = next((reason for name, reason in toolset.skipped if name == turn.tool), "it is not in the tools")
        raise ToolError(f"tool_choice names {turn.tool[:80]!r}, but {reason}")
    return [toolset.signatures[turn.tool]]
