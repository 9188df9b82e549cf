"""The strings of the format, and how a chat template writes a call."""

import json
from collections.abc import Mapping
from typing import Any

from hermes_xml.grammar.format.tags import CALL, CALL_END, CALL_START, FUNCTION, NAME_END, PARAMETER, THINK, VALUE_END

MAX_NAME_LENGTH = 256

# The mask's free text is made from these lists, and the parser reads by them too.

# Prose ends before one of these. Each is led into a call, or taken up by a rule that says what it may be.
PROSE_EXCLUDES = (*(CALL.open + start for start in ("\n", "<", "{", "[", "f", " <", " {")), FUNCTION.open)
# Straight after a quote, a call may be an example.
QUOTES = ("`", "'", '"', "(", "\u201c", "\u2018")

# A </think> that stands straight between one of these pairs is quoted: it is only text. Any other ends the reasoning,
# so one that starts a line always does, even in a fence or a value. The closing quote is needed because a thinking
# budget may force </think> after any token, a quote too.
THINK_QUOTES = (
    ("`", "`"),
    ("` ", " `"),
    ('"', '"'),
    ("'", "'"),
    ("(", ")"),
    ("[", "]"),
    ("*", "*"),
    ("\u201c", "\u201d"),
    ("\u2018", "\u2019"),
    ("\u300c", "\u300d"),
    # The end of a quoted block: `<think>...</think>`
    *((opening, "`") for opening in (THINK.open, "...", "... ", "\u2026")),
    # A string as code spells it: "\n</think>\n\n"
    *((opening, "\\n") for opening in ("`", '"', "'", "\\n")),
    *(("\\n", closing) for closing in ("`", '"', "'")),
)

# No value holds one of these.
VALUE_EXCLUDES = (f"\n{PARAMETER.close}", f"\n{PARAMETER.open}", f"\n{CALL_END}")
# A value that holds one of these quotes a call, and only a parameter's closer can end it.
CALL_OPENERS = (CALL.open, FUNCTION.open)
# In any other value, an opener glued to a closer begins the next parameter. Two characters tell the closer.
GLUED_OPENERS = tuple(element.close[-2:] + PARAMETER.open for element in (PARAMETER, FUNCTION))

# Qwen's special tokens match as plain text unless they are excluded. Short prefixes keep the mask fast.
SPECIAL_TOKEN_PREFIXES = ("<|im", "<|endo", "<|vi")


def why_unwritable(name: str) -> str | None:
    """Why a tool's name or a key cannot stand in a tag, if it cannot."""
    if not name:
        return "it is empty"
    if len(name) > MAX_NAME_LENGTH:
        return f"it is longer than {MAX_NAME_LENGTH} characters"
    if any(char in name for char in ">\n\r"):
        return "it holds '>' or a line break"
    if not is_encodable(name):
        return "it holds a lone surrogate"
    return None


def is_encodable(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= char <= "\udfff" for char in text)


def render_call(name: str, arguments: Mapping[str, Any]) -> str:
    """A call as the chat template writes it."""
    parameters = "".join(_render_parameter(key, value) for key, value in arguments.items())
    return f"{CALL_START}{name}{NAME_END}{parameters}{CALL_END}"


def _render_parameter(key: str, value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{PARAMETER.open}{key}{NAME_END}{text}{VALUE_END}"
