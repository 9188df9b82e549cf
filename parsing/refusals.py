"""Why a call must not run, in words that let the model mend it."""

from collections.abc import Sequence

from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.events import Code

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
