"""Derive one request's Lark from hermes_xml.lark, its tools and its turn."""

from dataclasses import dataclass

from hermes_xml.grammar.markup import THINK_CLOSE, THINK_OPEN
from hermes_xml.grammar.others import TAG_KEYS, TOOL_NAMES, other_word
from hermes_xml.grammar.rules import Rules, literal, load, source
from hermes_xml.grammar.toolset import Signature, ToolError, Toolset
from hermes_xml.grammar.turn import DEFAULT_MAX_CALLS, Turn
from hermes_xml.grammar.values import Relaxed, Values

_FENCE = "```"
_FREE_TEXT = frozenset({"free_text", "value_text", "FREE_TEXT", "VALUE_TEXT"})
# `start` and `function`, and the rules that only their general forms use.
_REPLACED = frozenset({"start", "function", "prose", "parameter", "NAME", "KEY"}) | _FREE_TEXT


@dataclass(frozen=True)
class RequestGrammar:
    """Lark in xgrammar's dialect. `logits` supplies the free-text rules that it names with `@`."""

    lark: str
    relaxed: tuple[Relaxed, ...]


def specialise(
    toolset: Toolset, turn: Turn, *, formatted_answer: bool = False, counts_characters: bool = True
) -> RequestGrammar:
    """The grammar of a whole turn, reasoning included.

    With `formatted_answer`, a turn that makes no call must fit the rule `@answer`. `counts_characters` says
    whether the engine can count a string's length cheaply.
    """
    if turn.level == "off":
        raise ValueError("there is no grammar at the level 'off'")
    signatures = _chosen(toolset, turn)
    rules = Rules()
    values = Values(rules, counts_characters)
    functions, drafts = [], []
    for signature in signatures:
        name = rules.shared("name", literal(signature.name + ">\n"))
        functions.append(f"{name} {values.parameters(signature, turn.level == 'schema' or signature.strict)}")
        if turn.reasoning != "closed":
            drafts += [f"{name} {start}" for start in values.unfinished(signature)]
    if turn.level == "types" and not turn.must_call and not all(signature.strict for signature in signatures):
        opener = f"parameter_open {other_word(rules, (), TAG_KEYS)}"
        functions.append(f"{other_word(rules, toolset.signatures, TOOL_NAMES)} ({opener} value)*")
        drafts.append(f"{functions[-1]} {opener}")
    own = _turn_rules(turn, formatted_answer, drafts) | {"function": "\n    | ".join(functions)}
    fixed = {name: body for name, body in load("hermes_xml.lark", "mask.lark").items() if name not in _REPLACED}
    return RequestGrammar(source(own | fixed | rules.bodies), tuple(values.relaxed))


def _chosen(toolset: Toolset, turn: Turn) -> list[Signature]:
    if turn.tool is None:
        return list(toolset.signatures.values())
    if turn.tool not in toolset.signatures:
        reason = next((reason for name, reason in toolset.skipped if name == turn.tool), "it is not in the tools")
        raise ToolError(f"tool_choice names {turn.tool[:80]!r}, but {reason}")
    return [toolset.signatures[turn.tool]]


def _turn_rules(turn: Turn, formatted_answer: bool, drafts: list[str]) -> dict[str, str]:
    more = 0 if turn.tool is not None else turn.max_calls - 1
    rules = {"calls": f"call (gap call)~0..{more}" if more else "call"}
    if turn.must_call:
        rules["answer"] = "gap calls"
    elif formatted_answer:
        rules["answer"] = "gap (calls | @answer)"
    else:
        repeated = f"(call after_call)~0..{more} " if more else ""
        rules["answer"] = f"before_call {repeated}(call | fence unclosed_code)? | {literal(_FENCE)} unclosed_code"
    if turn.reasoning == "closed":
        return {"start": "answer"} | rules

    # Calls in the reasoning are drafts and count for nothing, unless the turn ends on them.
    close = literal(THINK_CLOSE)
    rules["thought"] = f"before_draft (call after_draft)~0..{max(turn.max_calls, DEFAULT_MAX_CALLS)}"
    endings = [f"thought {close} answer"]
    if turn.must_call or formatted_answer:
        endings.append(f"thought call gap ({close} gap)?")
    else:
        endings.append("thought")
    if drafts:
        # </think> ends the reasoning inside a string too. Taken as text, it would trap the model in its draft.
        rules["given_up"] = "\n    | ".join(drafts)
        endings.append(f'thought "<tool_call>\\n"? "<function=" given_up @value {close} answer')
    if turn.budgeted:
        endings.append(f"unmasked_thought {close} answer")
    rules["reasoned"] = " | ".join(endings)
    opened = f"answer | gap {literal(THINK_OPEN)} reasoned"
    return {"start": "reasoned" if turn.reasoning == "open" else opened} | rules
