"""Rules for what stands round the calls: reasoning, prose, and how many calls there may be."""

from hermes_xml.grammar.format.markup import QUOTES, THINK_QUOTES
from hermes_xml.grammar.format.tags import CALL, FUNCTION, THINK
from hermes_xml.grammar.format.turn import DEFAULT_MAX_CALLS, Turn
from hermes_xml.grammar.rules.lark_text import char_class, literal, ranges_of

_CLOSE = literal(THINK.close)
_QUOTED_CLOSE = " | ".join(literal(opening + THINK.close + closing) for opening, closing in THINK_QUOTES)
_OPENER = literal(FUNCTION.open)
# In prose, junk may have eaten the start of the head: `THOfunction=bash>`.
_OPENER_IN_PROSE = f"{_OPENER} | {literal(FUNCTION.open.removeprefix('<'))}"


def turn_rules(turn: Turn, formatted_answer: bool, unfinished: list[str]) -> dict[str, str]:
    """`start`, and the rules that it is made of. `unfinished` are the starts of a function that end in a string."""
    rules = _answer_rules(turn, formatted_answer) | {"quoted_think_closer": _QUOTED_CLOSE}
    if turn.reasoning == "closed":
        return {"start": "answer"} | rules
    start = "reasoned" if turn.reasoning == "open" else f"answer | gap {literal(THINK.open)} reasoned"
    return {"start": start} | rules | _reasoning_rules(turn, formatted_answer, unfinished)


def _answer_rules(turn: Turn, formatted_answer: bool) -> dict[str, str]:
    """`answer`, `calls`, and how a call with no wrapper opens."""
    more = _most_calls(turn) - 1
    if _allows_prose(turn, formatted_answer):
        bare_opener = _OPENER if turn.markup_only else _OPENER_IN_PROSE
        return {"answer": "free_answer", "bare_opener": bare_opener} | _calls_in_prose(more)
    return {
        "answer": "gap calls" if turn.must_call else "gap (calls | @answer)",
        "bare_opener": _OPENER,
        "calls": f"(call gap)~0..{more} final_call" if more else "final_call",
    }


def _most_calls(turn: Turn) -> int:
    """A cap is not the client's wish, as one call is. The call past it is written, so that the parser can refuse it."""
    return 1 if turn.tool is not None or turn.max_calls == 1 else turn.max_calls + 1


def _allows_prose(turn: Turn, formatted_answer: bool) -> bool:
    return not (turn.must_call or formatted_answer)


def _calls_in_prose(more: int) -> dict[str, str]:
    """`calls`, from the first call or fence on. The turn must end at the last call that it may make.

    A call that may be an example is checked but not counted: to end the turn on it would make it run.
    """
    rules = {"quoted_call": f"/{char_class(ranges_of(QUOTES))}/ call after_call after_fence?"}
    doubts = ["before_fenced_call", "quoted_call"]
    calls = ["final_call", "doubt doubtful_calls"]
    if more:
        rules["counted"] = f"(call after_call)~1..{more}"
        doubts += ["counted after_fence", "counted quoted_call"]
        calls.append("counted final_call?")
    return rules | {"doubt": " | ".join(doubts), "calls": " | ".join(calls)}


def _reasoning_rules(turn: Turn, formatted_answer: bool, unfinished: list[str]) -> dict[str, str]:
    """`reasoned`: the reasoning and all after it. Its calls do not count, unless the turn ends there."""
    rules = {
        "reasoning": f"reasoning_before_call (call reasoning_after_call)~0..{max(turn.max_calls, DEFAULT_MAX_CALLS)}"
    }
    allows_prose = _allows_prose(turn, formatted_answer)
    answer = "filled_answer" if allows_prose and turn.needs_answer else "answer"
    endings = [f"reasoning {_CLOSE} {answer}"]
    if turn.needs_answer or not allows_prose:
        endings.append(f"reasoning call_then_end ({_CLOSE} gap)?")
    else:
        endings.append("reasoning unmasked_call?" if turn.markup_only else "reasoning")
    if unfinished:
        # </think> ends the reasoning inside a string too. Taken as text, it would trap the model in that call.
        rules["given_up"] = "\n    | ".join(unfinished)
        wrapper = literal(CALL.open + "\n")
        endings.append(f"reasoning {wrapper}? bare_opener given_up @value {_CLOSE} {answer}")
    if turn.budgeted:
        endings.append(f"@unmasked_thought {_CLOSE} {answer}")
    return rules | {"reasoned": " | ".join(endings)}
