"""A call that must not run: words that let the model mend it, and arguments that no tool takes."""

import json
import re
from collections.abc import Iterable, Sequence

from hermes_xml.grammar.schema.shapes import Array, Constant, Object, Option, String, options_of
from hermes_xml.grammar.schema.signature import Signature
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.events import Code
from hermes_xml.parsing.loose_json import loads

_NOT_RUN = "This call was not run."
_MOST_EXPLAINED = 5

_MEND = "Write it again so that it fits, or say what you cannot do."
_WRITE_AGAIN = "Write it again if you still need it."

# Each cause's explanation, which may name the finding's key and what it expected, and then its advice.
_WORDS: dict[Code, tuple[str, str]] = {
    "cut_call": ("It was cut off before its end.", "Write it again, in smaller parts if it was long."),
    "doubtful_call": (
        "It can be read in more than one way: the server expected {expected}.",
        "If you meant it, write it again. A value must not hold a line that is one of a call's own tags, "
        "so produce such text in another way.",
    ),
    "value_loop": (
        "The value of `{key}` repeated itself without end, and only its start is shown.",
        "Write it again without the repetition, or have a program produce it.",
    ),
    "call_cycle": ("The calls before it repeat themselves, so the turn ended here.", "Use their results."),
    "undeclared_tool": ("That tool is not allowed in this turn.", "Use another, or say what you cannot do."),
    "undeclared_key": ("The tool has no parameter `{key}`: it takes {expected}.", _MEND),
    "missing_key": ("It lacks {expected}.", _MEND),
    "wrong_type": ("The value of `{key}` must be of the type {expected}.", _MEND),
    "invalid_value": ("The value of `{key}` must fit {expected}.", _MEND),
    "steered_value": ("The value that you began for `{key}` is not allowed: it must be {expected}.", _MEND),
    "steered_key": ("A name or a key did not fit the tools, which need {expected}.", _MEND),
    "after_refused_call": ("It came after a call that was not run, and may depend on that.", _WRITE_AGAIN),
    "surplus_call": (
        "The turn already had as many calls as it may, so it ended here.",
        "Go on from this call in your next turn.",
    ),
}

CUT_KEY = "hermes_xml_cut"
CUT_NOTICE = "This call was cut off and must not run. Write it again, in smaller parts if it was long."

_CLOSERS = {"{": "}", "[": "]"}
_ESCAPE = re.compile(r"\\.")
_STRING = re.compile('"[^"]*"')
_BRACKET = re.compile(r"[{}\[\]]")


def notice_for(reasons: Sequence[Finding]) -> str:
    explanations = (
        _WORDS[reason.code][0].format(key=reason.key or "the arguments", expected=reason.expected)
        for reason in reasons[:_MOST_EXPLAINED]
    )
    return " ".join([_NOT_RUN, *explanations, _WORDS[reasons[0].code][1]])


def short_notice(cause: str) -> str:
    """For a refused call of which only the cause's code is left."""
    explanation, advice = next((words for code, words in _WORDS.items() if code == cause), ("", _WRITE_AGAIN))
    if "{" in explanation:
        explanation = f"The cause was: {cause.replace('_', ' ')}."
    return " ".join(filter(None, (_NOT_RUN, explanation, advice)))


def cut_ending(sent: str, signature: Signature | None) -> str:
    """The last fragment of a streamed call that never ends. `sent` is its arguments so far, and ends in a string.

    What was sent cannot be taken back, and some clients close an open string and run the call with half its value. So
    each key but a flag is given again with a value that cannot fit: the last value wins, and the tool refuses it. The
    text still ends inside a string, so for every other client it is not JSON.

        {"path": "a.py", "content": "half
        ", "path": {"error": "cut off"}, "content": {"error": "cut off"}, "hermes_xml_cut": true, "hermes_xml_cut": "…
    """
    closing = _end_of_member(sent)
    unfit = unfit_arguments(loads(sent + closing + "}"), signature, "cut off")
    members = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in unfit.items()]
    # Some readers drop a member whose string is open, so this key is first given whole.
    members += [f'"{CUT_KEY}": true', f'"{CUT_KEY}": "{CUT_NOTICE}']
    return ", ".join([closing, *members])


def unfit_arguments(given: Iterable[str], signature: Signature | None, words: str) -> dict[str, object]:
    """For each key, a value that holds these words and is of a type that the key does not take.

    Keys that were not given are among them, or a tool would run with their defaults. Flags are not: to a tool that
    checks nothing, such a value is true.
    """
    forms = signature.forms if signature else ()
    declared = [key for form in forms for key in form.properties]
    # In order of choice. A number could pass for a file descriptor, and null for a key that was left out.
    values: dict[type, object] = {Object: {"error": words}, Array: [{"error": words}], String: words}
    unfit = {}
    for key in (*given, *declared):
        options = options_of(shape for form in forms if (shape := form.properties.get(key, form.additional)))
        if not _is_flag(options):
            taken = {type(option) for option in options}
            unfit[key] = next((value for kind, value in values.items() if kind not in taken), values[Object])
    return unfit


def _is_flag(options: list[Option]) -> bool:
    takes_boolean = any(isinstance(option, Constant) and isinstance(option.value, bool) for option in options)
    return takes_boolean and not any(isinstance(option, Object) for option in options)


def _end_of_member(sent: str) -> str:
    """The text that finishes the open member of the arguments."""
    marks = _STRING.sub("", _ESCAPE.sub("", sent) + '"')
    closers: list[str] = []
    for bracket in _BRACKET.findall(marks):
        if bracket in _CLOSERS:
            closers.append(_CLOSERS[bracket])
        else:
            closers.pop()
    in_key = closers[-1] == "}" and not marks.rstrip().endswith(":")
    return ('": null' if in_key else '"') + "".join(reversed(closers[1:]))
