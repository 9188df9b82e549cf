"""Rewrites of single messages, and of the options, that a chat template is about to render."""

import re
from collections import Counter
from itertools import pairwise
from typing import Any

from hermes_xml.grammar.format.tags import THINK
from hermes_xml.parsing.refusals import CUT_KEY
from hermes_xml.protocol.refused_call import read_returned
from hermes_xml.protocol.rewrites.results import holds_images_of
from hermes_xml.protocol.rewrites.target import CONTINUE, EFFORTS, Target
from hermes_xml.protocol.rewrites.walk import (
    as_parts,
    map_entries,
    map_parts,
    surplus,
    text_part,
    unreadable,
    would_glue,
)
from hermes_xml.protocol.routes import Json, json_object, objects_in, text_of

_MEDIA = {
    **dict.fromkeys(("image_url", "input_image", "image"), "image"),
    **dict.fromkeys(("audio_url", "input_audio"), "audio"),
    "video_url": "video",
}
_OPENED = re.compile(rf"\s*{THINK.open}(.*?)(?:{THINK.close}|\Z)", re.DOTALL)
_OPENED_BY_PROMPT = re.compile(rf"(.*?)^{THINK.close}\n\n", re.DOTALL | re.MULTILINE)


def with_items_joined(chat: Json, _: Target) -> Json:
    messages: list[Json] = []
    for message in chat["messages"]:
        if messages and (both := joined(messages[-1], message)):
            messages[-1] = both
        else:
            messages.append(message)
    return {**chat, "messages": messages}


def joined(first: Json, second: Json) -> Json | None:
    """Two of the model's items as one message, if that has room: for its reasoning, its text, and its calls."""
    if not first.get("role") == second.get("role") == "assistant":
        return None
    if any(key in first and key in second for key in ("reasoning", "content")):
        return None
    calls = [*first.get("tool_calls", ()), *second.get("tool_calls", ())]
    return first | second | ({"tool_calls": calls} if calls else {})


def emptied_if_cut(call: Json) -> Json:
    """A cut call's arguments are not a JSON object, or the client has closed them, and they bear our mark."""
    function = call.get("function")
    if not isinstance(function, dict) or not isinstance(function.get("arguments"), str):
        return call
    arguments = json_object(function["arguments"])
    was_cut = arguments is None or CUT_KEY in arguments
    return {**call, "function": {**function, "arguments": "{}"}} if was_cut else call


def with_references_as_text(chat: Json, target: Target) -> Json:
    """After a tool search, Claude Code's result names the tools that it found. They are in the request's tools."""

    def as_text(part: Json) -> Json:
        is_reference = part.get("type") == "tool_reference"
        return text_part(f"The tool {part.get('name')} is now available.") if is_reference else part

    if not target.unsupported.tool_references:
        return chat
    return map_entries(chat, lambda message: map_parts(message, as_text))


def with_parts_unglued(message: Json) -> Json:
    """Only parts that would run into each other become one, so that other prompts stay as they are."""
    if not isinstance(message.get("content"), list):
        return message
    runs: list[list[Any]] = []
    for before, part in pairwise([None, *message["content"]]):
        if would_glue(text_of([before]), text_of([part])):
            runs[-1].append(part)
        else:
            runs.append([part])
    return {**message, "content": [text_part(text_of(run)) if run[1:] else run[0] for run in runs]}


def with_media_as_notes(chat: Json, target: Target) -> Json:
    """Past a limit, the oldest go."""
    parts = (part for message in chat["messages"] for part in objects_in(message.get("content")))
    remaining = Counter(_MEDIA.get(str(part.get("type")), "") for part in parts)

    def as_note(part: Json) -> Json:
        kind = _MEDIA.get(str(part.get("type")), "")
        limit = target.media_limits.get(kind)
        if limit is None or remaining[kind] <= limit:
            return part
        remaining[kind] -= 1
        return text_part(surplus(kind) if limit else unreadable(kind))

    messages: list[Json] = []
    for message in chat["messages"]:
        noted = map_parts(message, as_note)
        if messages and noted != message and holds_images_of(messages[-1], message):
            # As a user's message, the note would be a new question, before which the template drops all reasoning.
            messages[-1] = {**messages[-1], "content": [*as_parts(messages[-1].get("content")), *noted["content"]]}
        else:
            messages.append(noted)
    return {**chat, "messages": messages}


def split_prefill(chat: Json) -> tuple[list[Json], list[Json]]:
    """The history, and the last message if the model is to continue that."""
    messages = chat["messages"]
    return (messages[:-1], messages[-1:]) if chat["options"].get(CONTINUE) else (messages, [])


def inline_reasoning(message: Json, text: str) -> re.Match[str] | None:
    """The reasoning at the start of an answer, as a client keeps it that knows no field for it."""
    if opened := _OPENED.match(text):
        return opened
    if THINK.close not in text or message.get("reasoning"):
        return None
    closed = _OPENED_BY_PROMPT.match(text)
    return None if closed is None or _leads_to_quote(closed[1]) else closed


def _leads_to_quote(text: str) -> bool:
    """Whether a closer after this text is in a code block, closes a quoted opener, or is a paragraph of its own."""
    return text.count("```") % 2 == 1 or THINK.open in text or (bool(text.strip()) and text.endswith("\n\n"))


def with_answers_whole(chat: Json, target: Target) -> Json:
    """The template looks for reasoning in an answer only if the message has no field for it."""

    def whole(message: Json, is_prefill: bool = False) -> Json:
        if message.get("role") != "assistant" or message.get("reasoning") is not None:
            return message
        text = text_of(message.get("content"), "")
        inline = inline_reasoning(message, text)
        # A message cannot be continued unless the template writes its content as it is.
        start = inline.end() if inline and not is_prefill else 0
        if THINK.close not in text[start:]:
            return message
        if inline:
            return {**message, "reasoning": inline[1], "content": text[inline.end() :].lstrip("\n")}
        return {**message, "reasoning": ""}

    if not target.unsupported.quoted_think:
        return chat
    history, prefill = split_prefill(chat)
    return {**chat, "messages": [*map(whole, history), *(whole(last, is_prefill=True) for last in prefill)]}


def with_nearest_effort(chat: Json, target: Target) -> Json:
    """Between two that are as near, the higher: Qwen3.8's `xhigh` is what others call `high`."""
    options, refused = chat["options"], target.unsupported.efforts
    effort = options.get("reasoning_effort")
    known = [each for each in reversed(EFFORTS[1:]) if each not in refused]
    if effort not in EFFORTS or effort not in refused or not known or options.get("enable_thinking") is False:
        return chat
    nearest = min(known, key=lambda each: abs(EFFORTS.index(each) - EFFORTS.index(effort)))
    return {**chat, "options": {"enable_thinking": effort != "none", **options, "reasoning_effort": nearest}}


def with_refused_calls_explained(chat: Json, _: Target) -> Json:
    """Show the model a refused call as it wrote it, and why it was not run. The client knows neither.

    The notice takes the place of the client's own error. Some clients use an id again in each turn.
    """
    messages = []
    notices: dict[str, str | None] = {}
    for message in chat["messages"]:
        if calls := objects_in(message.get("tool_calls")):
            returned = [(call, read_returned(call)) for call in calls]
            notices |= {str(call.get("id")): refused and refused.notice for call, refused in returned}
            if any(refused for _, refused in returned):
                written = [{**call, "function": refused.function} if refused else call for call, refused in returned]
                message = {**message, "tool_calls": written}
        elif message.get("role") == "tool" and (notice := notices.get(str(message.get("tool_call_id")))):
            message = message if _is_handoff(message) else {**message, "content": notice}
        messages.append(message)
    return {**chat, "messages": messages}


def _is_handoff(result: Json) -> bool:
    """The OpenAI Agents SDK reads no arguments of a plain handoff, so it makes one that was refused."""
    return (json_object(text_of(result.get("content"))) or {}).keys() == {"assistant"}
