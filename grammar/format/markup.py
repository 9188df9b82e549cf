"""The strings of the format, and how a chat template writes a call."""

import json
from collections.abc import Mapping
from typing import Any

from hermes_xml.grammar.format.turn import ReasoningState

THINK_OPEN = "<think>"
THINK_CLOSE = "</think>"

MAX_NAME_LENGTH = 256

# Free text ends before one of these. Each is led into a call, or taken up by a rule that says what it may be.
PROSE_EXCLUDES = (
    "<tool_call>\n",
    "<tool_call><",
    "<tool_call>{",
    "<tool_call>[",
    "<tool_call>f",
    "<tool_call> <",
    "<tool_call> {",
    "<function=",
)
VALUE_EXCLUDES = ("\n</parameter>", "\n<parameter=", "\n</function>\n</tool_call>")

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
    texts = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in arguments.values())
    parameters = "".join(f"<parameter={k}>\n{text}\n</parameter>\n" for k, text in zip(arguments, texts, strict=True))
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def reasoning_after(prompt_tail: str) -> ReasoningState:
    """Where a rendered prompt leaves the model, read from its last characters."""
    tail = prompt_tail.rstrip()
    if tail.endswith(THINK_OPEN):
        return "open"
    if tail.endswith(THINK_CLOSE):
        return "closed"
    # A prompt that continues the last message may have gone on past its tag.
    last_turn = tail.rpartition("<|im_start|>")[2]
    if last_turn.startswith("assistant") and last_turn.rfind(THINK_OPEN) > last_turn.rfind(THINK_CLOSE):
        return "open"
    return "optional"
