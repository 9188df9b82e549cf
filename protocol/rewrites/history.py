"""Rewrites of the history in a body, which vLLM would refuse or thin out as it makes chat messages of it."""

import base64
import json
import re
from collections.abc import Callable
from contextlib import suppress

from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import expand_entries, map_entries, map_parts, map_strings, text_part
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES, Json, objects_in, text_of

_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_REASONING_PARTS = ("thinking", "reasoning", "reasoning_text", "redacted_thinking")
_TEXT_FILE = re.compile(r"data:(?:text/[^,]*|application/json[^,]*);base64,(.*)", re.DOTALL)
_FERNET_START = "gAAAAA"


def unreadable(what: str) -> str:
    return f"[Left out, as this model cannot read it: {what}]"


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
            written = json.dumps(json.loads(arguments), ensure_ascii=False)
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
    """vLLM adds the text itself. A client that knows of the fault sends the calls again, and gets no second copy."""
    if not target.previous_output:
        return body
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    if items and items[0].get("type") in ("reasoning", "function_call", "custom_tool_call", "tool_search_call"):
        return body
    resent = {item.get("call_id") for item in items if str(item.get("type")).endswith("_call")} - {None}
    dropped = [item for item in target.previous_output if item["type"] != "message"]
    return {**body, "input": [*(item for item in dropped if item.get("call_id") not in resent), *items]}


def with_agent_messages_as_users(body: Json, _: Target) -> Json:
    def restated(item: Json) -> Json:
        if item.get("type") != "agent_message":
            return item
        content = item["content"]
        text = content if isinstance(content, str) else "".join(map(_agent_text, content))
        return {"role": "user", "content": f"[A message from the agent {item.get('author') or 'above'}]\n{text}"}

    return map_entries(body, restated)


def _agent_text(part: Json) -> str:
    """Only OpenAI's servers encrypt, so what this model wrote comes back as it was."""
    text = str(part.get("text") or part.get("encrypted_content") or "")
    return unreadable("encrypted text") if text.startswith(_FERNET_START) else text


def with_whole_calls(body: Json, target: Target) -> Json:
    def completed(entry: Json) -> Json:
        if target.route == MESSAGES:
            return map_parts(entry, _with_input)
        if entry.get("type") in ("function_call", "function_call_output") and entry.get("call_id") is None:
            entry = {**entry, "call_id": ""}
        entry = map_parts(entry, lambda call: {"type": "function", **call, "id": call.get("id") or ""}, "tool_calls")
        return _map_calls(entry, _with_arguments)

    return map_entries(body, completed)


def _with_arguments(call: Json) -> Json:
    arguments = call.get("arguments")
    if not isinstance(arguments, dict | None):
        return call
    return {**call, "arguments": json.dumps(arguments or {}, ensure_ascii=False)}


def _with_input(block: Json) -> Json:
    return {**block, "input": {}} if block.get("type") == "tool_use" and block.get("input") == "" else block


def with_reasoning_apart(body: Json, target: Target) -> Json:
    def separated(entry: Json) -> list[Json]:
        if entry.get("role") != "assistant":
            return [entry]
        if target.route == MESSAGES:
            return [map_parts(entry, _as_thinking_block)]
        thoughts = [part for part in objects_in(entry.get("content")) if part.get("type") in _REASONING_PARTS]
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
    return text_of(next(filter(None, map(part.get, ("thinking", "reasoning", "text", "content", "summary"))), None))


def _as_thinking_block(block: Json) -> Json:
    is_foreign = block.get("type") in ("reasoning", "reasoning_text")
    return {"type": "thinking", "thinking": _reasoning_text(block)} if is_foreign else block


def _with_reasoning(message: Json, reasoning: str) -> Json:
    """LiteLLM sends the same text as a part and as a field."""
    given = text_of(message.get("reasoning") or message.get("reasoning_content"))
    return {**message, "reasoning": given if reasoning in given else f"{given}\n{reasoning}".lstrip("\n")}


def without_encrypted_reasoning(body: Json, _: Target) -> Json:
    def readable(item: Json) -> Json:
        if item.get("type") != "reasoning" or not item.get("encrypted_content"):
            return item
        return {key: value for key, value in item.items() if key != "encrypted_content"}

    return map_entries(body, readable)


def with_parts_joined(body: Json, _: Target) -> Json:
    def joined(item: Json) -> Json:
        if item.get("type") == "reasoning":
            return _as_one_part(_as_one_part(item, "content", "reasoning_text"), "summary", "summary_text")
        return _as_one_part(item, "content", "output_text") if item.get("role") == "assistant" else item

    return map_entries(body, joined)


def _as_one_part(item: Json, key: str, kind: str) -> Json:
    parts = objects_in(item.get(key))
    if [part.get("type") for part in parts] in ([], [kind]):
        return item
    texts = (text_of(part.get("text", part.get("refusal", unreadable(part["type"])))) for part in parts)
    return {**item, key: [text_part("\n".join(texts), kind)]}


def with_documents_as_text(body: Json, target: Target) -> Json:
    kind = "input_text" if target.route == RESPONSES else "text"

    def as_text(part: Json) -> Json:
        if part.get("type") == "tool_result":
            return map_parts(part, as_text)
        text = _document_text(part)
        return part if text is None else text_part(f"\n{text}\n", kind)  # a template may put nothing between parts

    return map_entries(body, lambda entry: map_parts(map_parts(entry, as_text), as_text, "output"))


def _document_text(part: Json) -> str | None:
    match part.get("type"):
        case "document":
            return _lines(part.get("title"), part.get("context"), _source_text(part["source"]))
        case "search_result":
            return _lines(part.get("title"), part.get("source"), text_of(part.get("content")))
        case "file" | "input_file":
            file = part.get("file", part)
            return _lines(file.get("filename"), _file_text(str(file.get("file_data"))))
    return None


def _lines(*texts: str | None) -> str:
    return "\n".join(filter(None, texts))


def _source_text(source: Json) -> str:
    match source["type"]:
        case "text":
            return text_of(source["data"])
        case "content" if isinstance(source["content"], list):
            return _lines(*(block.get("text", unreadable("an image")) for block in source["content"]))
        case "content":
            return text_of(source["content"])
    return _file_text(f"data:{source.get('media_type', '')};base64,{source.get('data', '')}")


def _file_text(url: str) -> str:
    if encoded := _TEXT_FILE.fullmatch(url):
        with suppress(ValueError):
            return base64.b64decode(encoded[1]).decode()
    return unreadable("a PDF" if url.startswith("data:application/pdf") else "a file")
