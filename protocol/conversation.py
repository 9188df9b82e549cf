"""Rewrites of the messages that a chat template is about to render.

A message is changed only where the template would refuse it, and only by what comes before it. So a conversation that
renders as it is keeps its prompt, and a rewritten one keeps its prefix as it grows.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

from hermes_xml.grammar.format.tags import RESULT
from hermes_xml.parsing.cut_ending import CUT_KEY
from hermes_xml.protocol.routes import Json, objects_in, text_of

Place = Literal["first", "leading", "late"]
"""A message is the first, follows only other instructions, or follows some of the conversation."""

INSTRUCTION_ROLES = ("system", "developer")
_NOTE = "<system_message>\n{}\n</system_message>"


@dataclass(frozen=True)
class Unsupported:
    """What a template fails on."""

    instructions: frozenset[tuple[str, Place]] = frozenset()
    """Each role and place of a system or developer message that it refuses."""
    tool_references: bool = False


def rewrite_conversation(messages: Sequence[Any], unsupported: Unsupported) -> list[Any]:
    if not all(isinstance(message, dict) for message in messages):
        return list(messages)
    rewritten = [_without_cut_calls(message) for message in messages]
    if unsupported.tool_references:
        rewritten = [_with_references_as_text(message) for message in rewritten]
    leading = list(takewhile(is_instruction, rewritten))
    result = _rewrite_leading(leading, unsupported)
    awaits_reply = False
    for message in rewritten[len(leading) :]:
        if not is_instruction(message):
            awaits_reply = message.get("role") == "tool" or bool(message.get("tool_calls"))
        elif (message["role"], "late") in unsupported.instructions:
            message = as_note(_text(message), among_results=awaits_reply)
        result.append(message)
    return result


def is_instruction(message: Json) -> bool:
    return message.get("role") in INSTRUCTION_ROLES


def as_system_message(instructions: Iterable[Json], separator: str = "\n\n") -> Json:
    return {"role": "system", "content": separator.join(filter(None, map(_text, instructions)))}


def as_note(text: str, among_results: bool) -> Json:
    """A late instruction as a user's message, where it stands.

    Qwen's templates drop all reasoning before a user's last question, which would change the prefix. They take no
    message for a question that is wrapped as a tool's result.
    """
    note = _NOTE.format(text)
    return {"role": "user", "content": f"{RESULT.open}\n{note}\n{RESULT.close}" if among_results else note}


def _rewrite_leading(leading: list[Json], unsupported: Unsupported) -> list[Json]:
    places = [(message["role"], "leading" if position else "first") for position, message in enumerate(leading)]
    return list(leading) if unsupported.instructions.isdisjoint(places) else [as_system_message(leading)]


def _content(message: Json) -> Any:
    """Pydantic leaves a list of parts as an iterator, which can be read once."""
    content = message.get("content")
    return content if isinstance(content, str | list | dict | None) else list(content)


def _text(message: Json) -> str:
    return text_of(_content(message))


def _with_references_as_text(message: Json) -> Json:
    """After a tool search, Claude Code's result names the tools that it found. They are in the request's tools."""
    content = _content(message)
    if not isinstance(content, list):
        return message
    return {**message, "content": [_reference_as_text(part) for part in content]}


def _reference_as_text(part: Any) -> Any:
    if not isinstance(part, dict) or part.get("type") != "tool_reference":
        return part
    return {"type": "text", "text": f"The tool {part.get('name')} is now available."}


def _without_cut_calls(message: Json) -> Json:
    """A cut call comes back in the history, where it must neither fail every later turn nor be imitated."""
    calls = message.get("tool_calls")
    if not any(map(_was_cut, objects_in(calls))):
        return message
    emptied = [
        {**call, "function": {**call["function"], "arguments": "{}"}} if _was_cut(call) else call
        for call in objects_in(calls)
    ]
    return {**message, "tool_calls": emptied}


def _was_cut(call: Json) -> bool:
    """Its arguments are not a JSON object, or the client has closed them, and they bear our mark."""
    function = call.get("function")
    if not isinstance(function, dict) or not isinstance(function.get("arguments"), str):
        return False
    try:
        arguments = json.loads(function["arguments"])
    except (ValueError, RecursionError):
        return True
    return not isinstance(arguments, dict) or CUT_KEY in arguments
