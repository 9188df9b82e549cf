"""Rules for what stands round the calls: reasoning, prose, and how many calls there may be."""

from hermes_xml.grammar.format.markup import FENCES, QUOTES
from hermes_xml.grammar.format.tags import CALL, FUNCTION, THINK
from hermes_xml.grammar.format.turn import DEFAULT_MAX_CALLS, Turn
from hermes_xml.grammar.rules.lark_text import char_class, literal, ranges_of

_CLOSE = literal(THINK.close)


def turn_rules(turn: Turn, formatted_answer: bool, unfinished: list[str]) -> dict[str, str]:
    """`start`, and the rules that it is made of. `unfinished` are the starts of a function that end in a string."""
    rules = _answer_rules(turn, formatted_answer)
    if turn.reasoning == "closed":
        return {"start": "answer"} | rules
    start = "reasoned" if turn.reasoning == "open" else f"answer | gap {literal(THINK.open)} reasoned"
    return {"start": start} | rules | _reasoning_rules(turn, formatted_answer, unfinished)


def _answer_rules(turn: Turn, formatted_answer: bool) -> dict[str, str]:
    """`answer`, and `filled_answer`, which is not blank."""
    more = 0 if turn.tool is not None else turn.max_calls - 1
    rules = {
        "fence": " | ".join(map(literal, FENCES)),
        "calls": f"(call gap)~0..{more} final_call" if more else "final_call",
    }
    if turn.must_call:
        return rules | {"answer": "gap calls", "filled_answer": "answer"}
    if formatted_answer:
        return rules | {"answer": "gap (calls | @answer)", "filled_answer": "answer"}
    # A call that may be an example is checked but not counted: to end the turn on it would make it run.
    rules["quoted_call"] = f"/{char_class(ranges_of(QUOTES))}/ call after_fenced_call"
    rules["doubtful_calls"] = "(call after_fenced_call)* final_call?"
    rules["last_calls"] = "final_call | fence after_fence doubtful_calls | quoted_call doubtful_calls"
    rules["counted_calls"] = f"last_calls | (call after_call)~1..{more} last_calls?" if more else "last_calls"
    rules["calls_in_prose"] = "counted_calls | before_fenced_call doubtful_calls"
    rules["answer"] = "before_call calls_in_prose?"
    rules["filled_answer"] = "before_call calls_in_prose | filled_before_call"
    return rules


def _reasoning_rules(turn: Turn, formatted_answer: bool, unfinished: list[str]) -> dict[str, str]:
    """`reasoned`: the reasoning and all after it. Its calls are drafts and do not count, unless the turn ends there."""
    rules = {"thought": f"before_draft (call after_draft)~0..{max(turn.max_calls, DEFAULT_MAX_CALLS)}"}
    answer = "filled_answer" if turn.needs_answer else "answer"
    endings = [f"thought {_CLOSE} {answer}"]
    if turn.must_call or formatted_answer or turn.needs_answer:
        endings.append(f"thought final_call ({_CLOSE} gap)?")
    else:
        endings.append("thought")
    if unfinished:
        # </think> ends the reasoning inside a string too. Taken as text, it would trap the model in its draft.
        rules["given_up"] = "\n    | ".join(unfinished)
        wrapper = literal(CALL.open + "\n")
        endings.append(f"thought {wrapper}? {literal(FUNCTION.open)} given_up @value {_CLOSE} {answer}")
    if turn.budgeted:
        endings.append(f"@unmasked_thought {_CLOSE} {answer}")
    return rules | {"reasoned": " | ".join(endings)}
