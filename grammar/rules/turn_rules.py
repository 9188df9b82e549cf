"""Rules for what stands round the calls: reasoning, prose, and how many calls there may be."""

from hermes_xml.grammar.format.markup import THINK_CLOSE, THINK_OPEN
from hermes_xml.grammar.format.turn import DEFAULT_MAX_CALLS, Turn
from hermes_xml.grammar.rules.lark_text import literal

_FENCE = "```"


def turn_rules(turn: Turn, formatted_answer: bool, drafts: list[str]) -> dict[str, str]:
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
