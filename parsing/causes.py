"""The cause codes. They are stable: logs, metrics and clients rely on them."""

from typing import NamedTuple

from hermes_xml.grammar import Level
from hermes_xml.grammar.format.tags import FUNCTION, PARAMETER, RESULT
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.events import Code, Problem
from hermes_xml.parsing.loose_json import without_surrogates

STEERED_CALL: tuple[Code, ...] = ("steered_value", "steered_key")
"""The overrides after which a call may not be what the model meant."""

MISFITS: tuple[Code, ...] = ("undeclared_key", "missing_key", "wrong_type", "invalid_value")
"""What keeps the call of a strict tool from running."""

# What the readers say that they expected.
A_FUNCTION = FUNCTION.opener("NAME")
A_PARAMETER = PARAMETER.opener("KEY")
A_PARAMETER_OR_END = f"{A_PARAMETER} or {FUNCTION.close}"
ONE_LINE_BREAK = "one line break between tags"

_FOUND_LENGTH = 40


class Cause(NamedTuple):
    repaired: bool
    """The call arrived as the model meant it."""
    meaning: str
    remedy: str


_MASK = "Turn the mask on, and look for drifted calls in the history."
_NOTHING = "Nothing. If it is frequent, look for drifted calls in the history."
_TEMPLATE = "Check that the chat template teaches the XML form: `hermes-xml check --template`."
_ANSWER = "Answer the call with an error, so that the model tries again."
_PASSED_ON = "The call is passed on, or refused if its tool is strict."
_DISTRUST = "Do not trust the call. Set `HERMES_XML_REFUSE_STEERED=1` to refuse such calls."
_WAS_REFUSED = "The call was refused, and the model was told why."
_ABOVE_FORM: dict[Code, str] = {
    "steered_value": "Widen the schema, or let the model's own value through with the level `form`.",
    "steered_key": "Make a forced key optional. Declare one that was kept out, or allow it with the level `form`.",
}
_LOOP = "Check the sampling settings against the model's card: a higher `max_tokens` does not end a loop."
_NO_RESULTS = "Turn the mask on."

CAUSES: dict[Code, Cause] = {
    "drifted_opener": Cause(
        True, "An opening tag was garbled, as in `<parameter key>`, or a call lost its head.", _MASK
    ),
    "drifted_closer": Cause(True, "A closing tag was garbled, or named after the key.", _NOTHING),
    "missing_closer": Cause(True, "A closing tag was left out.", _NOTHING),
    "extra_tag": Cause(True, "A tag was doubled, out of place or only begun, or `</think>` came twice.", _MASK),
    "closer_in_value": Cause(
        True, "A `</parameter>` line had no tag of the call after it, and was kept as text.", "Check the value."
    ),
    "missing_wrapper": Cause(True, "The call had no `<tool_call>` of its own.", _NOTHING),
    "layout": Cause(True, "Tags were glued to a value, indented, on one line, or ended with CRLF.", _NOTHING),
    "child_tag": Cause(True, "A parameter was written as an element named after its key.", _MASK),
    "json_body": Cause(True, "The arguments were a JSON object inside `<function>`.", _TEMPLATE),
    "json_call": Cause(True, "The call was JSON, or `function:` and `arguments:` lines.", _TEMPLATE),
    "loose_value": Cause(
        True, "A value was padded, quoted, wrongly escaped or bracketed, a lone item, or a Python literal.", _NOTHING
    ),
    "read_as_string": Cause(
        True, "The key takes a string or JSON, and the JSON did not fit, so it is a string.", "Check the value."
    ),
    "repeated_key": Cause(True, "A key was given twice. The last value wins.", _NOTHING),
    "call_in_reasoning": Cause(True, "The turn ended on a call inside the reasoning.", "Nothing."),
    "left_empty": Cause(True, "An optional key was empty, `None` or `null`, and is left out.", "Nothing."),
    "enum_case": Cause(True, "A word was an enum's member in another letter case, and is that member.", "Nothing."),
    "name_case": Cause(True, "The name was one tool's in another letter case, and is that tool's.", "Nothing."),
    "default_value": Cause(True, "A strict tool's key was left out, and has its `default`, or null.", "Nothing."),
    "reasoning_loop": Cause(
        True,
        "The reasoning repeated itself, and the mask closed it.",
        "Nothing. If it is frequent, check the sampling settings against the model's card.",
    ),
    "reasoning_limit": Cause(
        True,
        "The reasoning neared the token limit, and the mask closed it so that the answer fits.",
        "Raise `max_tokens` if the model needs to reason for longer.",
    ),
    "steered_markup": Cause(True, "The mask overrode the model, in no name, key or value.", _NOTHING),
    "steered_key": Cause(
        False,
        "The mask changed a name or a key, forced a key or kept one out.",
        f"{_DISTRUST} {_ABOVE_FORM['steered_key']}",
    ),
    "steered_value": Cause(False, "The mask changed a value.", f"{_DISTRUST} {_ABOVE_FORM['steered_value']}"),
    "undeclared_tool": Cause(
        False, "The name is not among the tools. The call is passed on, or refused under `allowed_tools`.", _ANSWER
    ),
    "undeclared_key": Cause(False, f"The tool has no such key. {_PASSED_ON}", _ANSWER),
    "missing_key": Cause(False, f"A required key is missing. {_PASSED_ON}", _ANSWER),
    "wrong_type": Cause(False, f"A value is not of its type. {_PASSED_ON}", _ANSWER),
    "invalid_value": Cause(False, f"A value is outside an enum, a bound or a pattern. {_PASSED_ON}", _ANSWER),
    "opener_in_value": Cause(
        False,
        "A string holds the opener of a key that the call lacks. It is passed on as written.",
        "Check the value: it may have swallowed an argument.",
    ),
    "unchecked_call": Cause(
        False,
        "The call was too large or a pattern too slow to check in full, or the request's budget for checks was spent. "
        "The call is passed on.",
        "Validate the arguments in the tool, or simplify the pattern.",
    ),
    "cut_call": Cause(
        False,
        "The call never ended, or a forced `</think>` came straight after it. It does not run.",
        "Raise `max_tokens`, and check that no `stop` string occurs in a call.",
    ),
    "doubtful_call": Cause(
        False,
        "A string may hold one of the call's own tags as text, or the model did not mean to finish the call. "
        "It is refused.",
        "Nothing: the model is told why. To write about this format, give it a tool that takes encoded text.",
    ),
    "answer_loop": Cause(
        False, "The answer repeated itself, so the mask allowed only a call or the turn's end.", _LOOP
    ),
    "value_loop": Cause(False, "A value repeated itself, so the mask ended the turn. The call is refused.", _LOOP),
    "call_cycle": Cause(
        False, "The turn's calls went round in a cycle, so the mask ended it. The last call is refused.", _LOOP
    ),
    "unreadable_call": Cause(False, "The block could not be read as a call, and comes back as content.", _MASK),
    "stray_markup": Cause(False, "Tags of a call stand in the content, in no call and no example.", _MASK),
    "withheld_example": Cause(
        False,
        "A call stood in a code block, a quote or a sentence, or after one held in doubt. It comes back as content.",
        "Nothing, if it was an example. Otherwise tell the model to write its calls outside fences.",
    ),
    "invented_result": Cause(
        False,
        f"The model wrote `{RESULT.open}` after a call. Later calls come back as content.",
        _NO_RESULTS,
    ),
    "surplus_call": Cause(
        False,
        "The turn already had as many calls as it may. This one does not run.",
        "Allow parallel calls, or raise `HERMES_XML_MAX_CALLS`.",
    ),
    "after_refused_call": Cause(
        False,
        "The call came after one that was refused or could not be read, and is refused too.",
        "Mend the cause of the earlier call.",
    ),
    "repeated_call": Cause(
        False,
        "A call is the same as the one before it. Both are passed on.",
        "If the model is looping, send `parallel_tool_calls=false`.",
    ),
    "repeated_turn": Cause(
        False,
        "The call begins a third round of up to four calls, which had the same results twice. It is passed on.",
        "The model may be looping. Tell it so in the call's result, or stop the agent.",
    ),
    "empty_turn": Cause(
        False,
        "The turn has no content and no call.",
        "Raise `max_tokens` if the reasoning used it all; otherwise send the request again.",
    ),
    "unwritable_tool": Cause(
        False,
        "The format cannot write the name of one of the request's tools, or a key that it requires.",
        "Rename the tool or the key.",
    ),
    "internal_error": Cause(
        False, "The parser failed. The rest of the text comes back as content.", "Report it, with the raw output."
    ),
}


_AT_FORM: dict[Code, str] = {
    "steered_value": "At `form` only a custom tool's own grammar can change a value. Widen that grammar.",
    "steered_key": "At `form` only a named `tool_choice` can change a name. Send `auto` to let the model choose.",
}
_BEYOND_THE_MASK = "The mask was on and let this pass. Look for drifted calls in the history: `hermes-xml check FILE`."


def remedy(code: Code, level: Level | None, refuse_steered: bool = False) -> str:
    """What to do about a problem that came up under these settings."""
    if code in STEERED_CALL:
        advice = _AT_FORM if level == "form" else _ABOVE_FORM
        return f"{_WAS_REFUSED if refuse_steered else _DISTRUST} {advice[code]}"
    usual = CAUSES[code].remedy
    return _BEYOND_THE_MASK if level not in (None, "off") and usual in (_MASK, _NO_RESULTS) else usual


class Finding(NamedTuple):
    """A problem before it has a line and a column."""

    code: Code
    offset: int
    expected: str
    tool: str | None = None
    key: str | None = None
    wanted: str = ""

    def locate(self, source: Source, read_to: int, call_index: int | None = None) -> Problem:
        line, column = source.line_and_column(self.offset)
        return Problem(
            code=self.code,
            repaired=CAUSES[self.code].repaired,
            offset=self.offset,
            line=line,
            column=column,
            expected=without_surrogates(self.expected),
            tool=self.tool and without_surrogates(self.tool),
            key=self.key and without_surrogates(self.key),
            found=without_surrogates(source.slice(self.offset, min(self.offset + _FOUND_LENGTH, read_to))),
            wanted=without_surrogates(self.wanted),
            call_index=call_index,
        )
