"""Rewrites of the history in a body, which vLLM would refuse or thin out as it makes chat messages of it."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile

from hermes_xml.protocol.rewrites.target import CONTINUE, Target
from hermes_xml.protocol.rewrites.walk import (
    REASONING_KINDS,
    arguments_in,
    as_parts,
    expand_entries,
    json_text,
    map_entries,
    map_parts,
    map_strings,
    text_part,
    unglued,
    unreadable,
)
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES, Json, json_object, objects_in, text_of, without

_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_REASONING_KEYS = ("thinking", "think", "reasoning", "reasoning_content", "text", "content", "summary")


def without_lone_surrogates(body: Json, target: Target) -> Json:
    if not target.may_hold_surrogates:
        return body
    return map_entries(map_strings(body, _encodable), lambda entry: _map_calls(entry, _with_encodable_arguments))


def _encodable(text: str) -> str:
    """The JSON parser has joined each whole pair."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _with_encodable_arguments(call: Json) -> Json:
    """Arguments are JSON inside JSON, where a surrogate is still an escape."""
    arguments = call.get("arguments")
    if isinstance(arguments, str) and _ESCAPED_SURROGATE.search(arguments):
        with suppress(ValueError):  # a cut call
            written = json_text(json.loads(arguments))
            return {**call, "arguments": _encodable(written)} if _SURROGATE.search(written) else call
    return call


def _map_calls(entry: Json, change: Callable[[Json], Json]) -> Json:
    """`change` gets each object that holds a call's `arguments`."""
    if entry.get("type") == "function_call":
        return change(entry)
    return map_parts(
        entry, lambda call: {**call, "function": change(call["function"])} if "function" in call else call, "tool_calls"
    )


def with_previous_output(body: Json, target: Target) -> Json:
    """vLLM adds the text itself. A client that knows of the fault sends the rest again, and gets no second copy."""
    if not target.previous_output:
        return body
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    thoughts = list(takewhile(lambda item: item.get("type") == "reasoning", items))
    resent = {item.get("call_id") for item in items if str(item.get("type")).endswith("_call")} - {None}
    present = ("message", "reasoning") if thoughts else ("message",)
    dropped = [
        item for item in target.previous_output if item["type"] not in present and item.get("call_id") not in resent
    ]
    return {**body, "input": [*thoughts, *dropped, *items[len(thoughts) :]]}


def with_whole_calls(body: Json, target: Target) -> Json:
    complete = {CHAT: _whole_message, RESPONSES: _whole_item, MESSAGES: _whole_blocks}[target.route]
    return map_entries(body, complete)


def _whole_message(message: Json) -> Json:
    return map_parts(message, _whole_call, "tool_calls")


def _whole_call(call: Json) -> Json:
    if "function" not in call:
        return call
    function = _with_arguments(call["function"])
    return {**call, "id": call.get("id") or "", "type": call.get("type") or "function", "function": function}


def _whole_item(item: Json) -> Json:
    match item.get("type"):
        case "function_call":
            return _with_arguments(_filled(item, "call_id"))
        case "function_call_output":
            return _filled(item, "call_id")
    return item


def _whole_blocks(message: Json) -> Json:
    def whole(block: Json) -> Json:
        if block.get("type") != "tool_use" or not (isinstance(block.get("input"), str) or block.get("input") == []):
            return block
        return {**block, "input": map_strings(arguments_in(block["input"]) or {}, _encodable)}

    return map_parts(message, whole)


def _filled(item: Json, key: str) -> Json:
    return {**item, key: ""} if item.get(key) is None else item


def _with_arguments(call: Json) -> Json:
    """Some languages write an empty object as an empty list."""
    arguments = call.get("arguments")
    if arguments in (None, []):
        return {**call, "arguments": "{}"}
    if isinstance(arguments, str) and json_object(arguments) is not None:
        return call
    meant = arguments_in(arguments)
    return call if meant is None else {**call, "arguments": _encodable(json_text(meant))}


def with_reasoning_renamed(message: Json) -> Json:
    """OpenRouter's clients send `reasoning_details`, and LiteLLM's send `thinking_blocks`."""
    if message.get("reasoning"):
        return message
    blocks = objects_in(message.get("reasoning_details") or message.get("thinking_blocks"))
    given = message.get("reasoning_content")
    reasoning = given or unglued(map(_reasoning_text, blocks)) or given
    return message if reasoning is None else {**message, "reasoning": reasoning}


def with_refusal_as_text(message: Json) -> Json:
    if refusal := message.get("refusal"):
        message = {**message, "refusal": None, "content": [*as_parts(message.get("content")), text_part(refusal)]}
    return map_parts(message, lambda part: text_part(part["refusal"]) if part.get("type") == "refusal" else part)


def with_last_answer_continued(body: Json, _: Target) -> Json:
    """vLLM has no such field on this route, so the wish travels among the template's options."""
    messages = body.get("messages") or []
    answers = list(takewhile(_is_answer, reversed(messages)))[::-1]
    if not answers:
        return body
    earlier = messages[: -len(answers)]
    blocks = [block for answer in answers for block in as_parts(answer["content"])]
    if not any(str(block.get("text") or block.get("thinking") or "").strip() for block in blocks):
        return {**body, "messages": earlier} if earlier else body
    merged = _with_one_thinking_block({"role": "assistant", "content": blocks}) if answers[1:] else answers[0]
    options = {CONTINUE: True, **(body.get("chat_template_kwargs") or {})}
    return {**body, "messages": [*earlier, merged], "chat_template_kwargs": options}


def _is_answer(message: Json) -> bool:
    kinds = {block.get("type") for block in objects_in(message.get("content"))}
    return message.get("role") == "assistant" and kinds <= {"text", "thinking", "redacted_thinking"}


def with_reasoning_apart(body: Json, target: Target) -> Json:
    def separated(entry: Json) -> list[Json]:
        if entry.get("role") != "assistant":
            return [entry]
        if target.route == MESSAGES:
            return [_with_one_thinking_block(map_parts(entry, _as_thinking_block))]
        thoughts = [part for part in objects_in(entry.get("content")) if part.get("type") in REASONING_KINDS]
        if not thoughts:
            return [entry]
        answer = [part for part in entry["content"] if part not in thoughts]
        reasoning = "\n".join(filter(None, map(_reasoning_text, thoughts)))
        if target.route == CHAT:
            return [_with_reasoning({**entry, "content": answer or ""}, reasoning)]
        item = {"type": "reasoning", "summary": [], "content": [text_part(reasoning, "reasoning_text")]}
        return [item, {**entry, "content": answer}] if answer else [item]

    return expand_entries(body, separated)


def _reasoning_text(part: Json) -> str:
    held = next(filter(None, map(part.get, _REASONING_KEYS)), None)
    return _reasoning_text(held) if isinstance(held, dict) else text_of(held)


def _as_thinking_block(block: Json) -> Json:
    kind = block.get("type")
    is_readable = kind == "redacted_thinking" or (kind == "thinking" and isinstance(block.get("thinking"), str))
    if is_readable or kind not in REASONING_KINDS:
        return block
    return {"type": "thinking", "thinking": _reasoning_text(block)}


def _with_one_thinking_block(message: Json) -> Json:
    thoughts = [block["thinking"] for block in objects_in(message.get("content")) if block.get("type") == "thinking"]
    if len(thoughts) < 2:
        return message
    others = [block for block in message["content"] if block.get("type") != "thinking"]
    return {**message, "content": [{"type": "thinking", "thinking": unglued(thoughts)}, *others]}


def _with_reasoning(message: Json, reasoning: str) -> Json:
    """LiteLLM sends the same text as a part and as a field."""
    given = text_of(message.get("reasoning") or message.get("reasoning_content"))
    return {**message, "reasoning": given if reasoning in given else f"{given}\n{reasoning}".lstrip("\n")}


def without_encrypted_reasoning(item: Json) -> Json:
    is_encrypted = item.get("type") == "reasoning" and item.get("encrypted_content")
    return without(item, "encrypted_content") if is_encrypted else item


def with_parts_joined(item: Json) -> Json:
    if item.get("type") == "reasoning":
        return _as_one_part(_as_one_part(item, "content", "reasoning_text"), "summary", "summary_text")
    return _as_one_part(item, "content", "output_text") if item.get("role") == "assistant" else item


def _as_one_part(item: Json, key: str, kind: str) -> Json:
    parts = objects_in(item.get(key))
    if [part.get("type") for part in parts] in ([], [kind]):
        return item
    return {**item, key: [text_part("\n".join(map(_part_text, parts)), kind)]}


def _part_text(part: Json) -> str:
    text = part.get("text", part.get("refusal"))
    return unreadable(part["type"]) if text is None else text_of(text)
