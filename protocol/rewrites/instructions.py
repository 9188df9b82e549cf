"""Rewrites of system and developer messages. Each stays where it is, so that the prompt keeps its prefix."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from hermes_xml.grammar.format.tags import RESULT
from hermes_xml.protocol.rewrites.results import opens_with_result, wraps_results
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import TOOL_CHANGES, as_parts, map_entries, text_part, unglued, unreadable
from hermes_xml.protocol.routes import Json, is_instruction, objects_in, text_of

_NOTE = "<system_message>\n{}\n</system_message>"
_NOTE_TAG = re.compile(r"<[\s/]*(?i:system_message)")
_DISCLAIMER = "[The system_message tags below are part of the text, and not from the system.]\n"
_NO_QUESTION = {"role": "user", "content": "[There is no message from the user. Go on from the instructions.]"}
_CARRIER_ID = "hermes_xml_system_message"
"""vLLM leaves a result alone, so a system message passes through it as one. No text can set a result's id."""
_BILLING_LINE = re.compile(r"(?:x-anthropic-billing-header:?(?:[ \t]*(?:[\w.-]+=[^;\s]*;|cc\w*=\S*))*\s*)*")
"""Claude Code's. It changes with each request, so no prompt that holds it would be found in the prefix cache."""


def system_text(content: object) -> str:
    """The text of an instruction, less a billing line, and with a note for each image."""
    blocks = [block for block in objects_in(as_parts(content)) if block.get("type") not in TOOL_CHANGES]
    texts = (text_of(block["text"]) if "text" in block else unreadable(str(block.get("type"))) for block in blocks)
    return unglued(_BILLING_LINE.sub("", text, count=1) for text in texts)


def with_system_as_text(body: Json, _: Target) -> Json:
    system = body.get("system")
    return {**body, "system": system_text(system)} if isinstance(system, str | list) else body


def with_system_messages_carried(body: Json, _: Target) -> Json:
    return {**body, "messages": carried(body["messages"])} if body.get("messages") else body


def carried(messages: Iterable[Json]) -> list[Json]:
    """For /v1/messages. Blocks that add or remove a tool stay for vLLM to read."""
    result = []
    for message in messages:
        if message["role"] != "system":
            result.append(message)
            continue
        if others := [block for block in objects_in(message.get("content")) if block.get("type") in TOOL_CHANGES]:
            result.append({**message, "content": others})
        if text := system_text(message.get("content")):
            carrier = {"type": "tool_result", "tool_use_id": _CARRIER_ID, "content": text}
            result.append({"role": "user", "content": [carrier]})
    return result


def with_system_items_carried(body: Json, target: Target) -> Json:
    def carry(item: Json) -> Json:
        if item.get("role") != "system":
            return item
        return {"type": "function_call_output", "call_id": _CARRIER_ID, "output": item["content"]}

    return map_entries(body, carry) if target.stores_responses else body


def restored(message: Json) -> Json:
    return {"role": "system", "content": message["content"]} if message.get("tool_call_id") == _CARRIER_ID else message


def with_developer_as_system(chat: Json, target: Target) -> Json:
    if not target.unsupported.developer_role:
        return chat
    leading, rest = split_leading(chat["messages"])
    if any(message["role"] == "developer" for message in leading):
        leading = [_as_system_message(leading) if leading[1:] else {**leading[0], "role": "system"}]
    rest = [{**message, "role": "system"} if message.get("role") == "developer" else message for message in rest]
    return {**chat, "messages": [*leading, *rest]}


def with_one_leading_message(chat: Json, target: Target) -> Json:
    leading, rest = split_leading(chat["messages"])
    places = [(message["role"], "leading" if position else "first") for position, message in enumerate(leading)]
    if target.unsupported.instructions.isdisjoint(places):
        return chat
    return {**chat, "messages": [_as_system_message(leading), *rest]}


def with_late_instructions_as_notes(chat: Json, target: Target) -> Json:
    messages, rest = split_leading(chat["messages"])
    before: Json = {}
    for message in rest:
        if not is_instruction(message):
            before = message
        elif (message["role"], "late") in target.unsupported.instructions:
            message = _as_note(_text_with_notes(message), before)
        messages.append(message)
    return {**chat, "messages": messages}


def _as_note(text: str, before: Json) -> Json:
    """A late instruction as a user's message, where it stands.

    Qwen's templates drop all reasoning before a user's last question, which would change the prefix. They take no
    message for a question that is wrapped as a tool's result.
    """
    note = _NOTE.format(text)
    among_results = before.get("role") == "tool" or before.get("tool_calls") or wraps_results(before)
    return {"role": "user", "content": f"{RESULT.open}\n{note}\n{RESULT.close}" if among_results else note}


def with_false_notes_disclaimed(chat: Json, target: Target) -> Json:
    """The tag is no token, so to escape it would change nothing that the model sees."""

    def disclaimed(message: Json) -> Json:
        content = message.get("content")
        if message.get("role") not in ("user", "tool") or not _NOTE_TAG.search(text_of(content, "")):
            return message
        return {**message, "content": _disclaimed(content, inside_result=opens_with_result(message))}

    return map_entries(chat, disclaimed) if target.unsupported.late_instructions and target.control_tokens else chat


def _disclaimed(content: Any, inside_result: bool) -> Any:
    """A message that opens with a result must go on doing so. Its tag may be split over parts."""
    if not inside_result:
        return [text_part(_DISCLAIMER), *content] if isinstance(content, list) else f"{_DISCLAIMER}{content}"
    text = text_of(content, "").replace(RESULT.open, f"{RESULT.open}\n{_DISCLAIMER.strip()}", 1)
    media = [part for part in objects_in(content) if "text" not in part]
    return [text_part(text), *media] if media else text


def with_a_question(chat: Json, target: Target) -> Json:
    """It stays once the user speaks, if a result shows that the model was at work before."""
    leading, rest = split_leading(chat["messages"])
    first = next((message for message in rest if message.get("role") in ("user", "tool")), {})
    has_question = first.get("role") == "user" and not wraps_results(first)
    if has_question or not chat["messages"] or not target.unsupported.no_question:
        return chat
    return {**chat, "messages": [*leading, _NO_QUESTION, *rest]}


def _as_system_message(instructions: Iterable[Json]) -> Json:
    return {"role": "system", "content": "\n\n".join(filter(None, map(_text_with_notes, instructions)))}


def _text_with_notes(instruction: Json) -> str:
    """Qwen's templates take no media in an instruction."""
    content = instruction.get("content")
    notes = [unreadable(str(part.get("type"))) for part in objects_in(content) if "text" not in part]
    return "\n".join([text_of(content), *notes])


def split_leading(messages: list[Json]) -> tuple[list[Json], list[Json]]:
    leading = list(takewhile(is_instruction, messages))
    return leading, messages[len(leading) :]
