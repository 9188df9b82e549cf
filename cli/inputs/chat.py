"""Requests for the Responses and Messages APIs, restated for Chat Completions, so that commands know one form."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hermes_xml.cli.chat_shapes import chat_call
from hermes_xml.cli.inputs.files import Node
from hermes_xml.cli.json_types import Json

_SHARED_SETTINGS = (
    "model",
    "stream",
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "parallel_tool_calls",
    "chat_template_kwargs",
    "vllm_xargs",
    "cache_salt",
)
_RENAMED_SETTINGS = {"max_output_tokens": "max_tokens", "stop_sequences": "stop"}


@dataclass(frozen=True)
class Message:
    where: str
    """Its place in the request as written, such as `messages[3]`."""
    body: Json

    @property
    def role(self) -> str:
        return str(self.body.get("role"))

    @property
    def text(self) -> str:
        return _text_of(self.body.get("content"))

    @property
    def calls(self) -> list[Json]:
        return self.body.get("tool_calls") or []


def chat_settings(settings: Json) -> Json:
    result = {key: settings[key] for key in _SHARED_SETTINGS if key in settings}
    result |= {new: settings[old] for old, new in _RENAMED_SETTINGS.items() if old in settings}
    choice = settings.get("tool_choice")
    if isinstance(choice, dict):
        if choice.get("disable_parallel_tool_use"):
            result["parallel_tool_calls"] = False
        if "name" in choice:
            choice = {"type": "function", "function": {"name": choice["name"]}}
        elif "function" not in choice:
            choice = "required" if choice.get("type") == "any" else choice.get("mode", choice.get("type"))
    return result if choice is None else {**result, "tool_choice": choice}


def chat_messages(request: Node) -> list[Message]:
    messages = [
        Message(key, {"role": "system", "content": _text_of(request.value[key])})
        for key in ("system", "instructions")
        if request.value.get(key)
    ]
    key = "input" if request.value.get("messages") is None else "messages"
    listed = request.child(key)
    if key == "input" and isinstance(listed.value, str):
        return [*messages, Message(key, {"role": "user", "content": listed.value})]
    if not isinstance(listed.value, list):
        raise listed.error(f"`{key}` must be a list")
    for index, item in enumerate(listed.items()):
        if not isinstance(item.value, dict):
            raise item.error(f"each entry of `{key}` must be an object")
        where = f"{key}[{index}]"
        if key == "input":
            _add_response_item(messages, where, item.value)
        else:
            messages += [Message(where, body) for body in _from_message(item)]
    return messages


def _add_response_item(messages: list[Message], where: str, item: Json) -> None:
    if item.get("type") == "function_call":
        if not messages or messages[-1].role != "assistant":
            messages.append(Message(where, {"role": "assistant", "content": None}))
        call = chat_call(item.get("call_id"), item.get("name"), item.get("arguments"))
        messages[-1].body.setdefault("tool_calls", []).append(call)
    elif item.get("type") == "function_call_output":
        messages.append(Message(where, _result(item.get("call_id"), item.get("output"))))
    elif "role" in item:
        messages.append(Message(where, {"role": item["role"], "content": _text_of(item.get("content"))}))


def _from_message(node: Node) -> Iterator[Json]:
    message = node.value
    if not isinstance(message.get("role"), str):
        raise node.error("a message needs a `role`")
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list) or not all(
        isinstance(c, dict) and isinstance(c.get("function"), dict) for c in calls
    ):
        raise node.child("tool_calls").error("`tool_calls` must be a list of objects, each with a `function` object")
    content = message.get("content")
    uses, results = _blocks(content, "tool_use"), _blocks(content, "tool_result")
    yield from (_result(block.get("tool_use_id"), block.get("content")) for block in results)
    if uses:
        calls = [chat_call(use.get("id"), use.get("name"), json.dumps(use.get("input"))) for use in uses]
        yield {"role": message["role"], "content": _text_of(content), "tool_calls": calls}
    elif not results and not _blocks(content, "thinking"):
        yield message
    elif text := _text_of(content):
        yield {"role": message["role"], "content": text}


def _result(call_id: Any, content: Any) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": _text_of(content)}


def _blocks(content: Any, kind: str) -> list[Json]:
    if not isinstance(content, list):
        return []
    return [block for block in content if isinstance(block, dict) and block.get("type") == kind]


def _text_of(content: Any) -> str:
    if not isinstance(content, list):
        return "" if content is None else str(content)
    parts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "\n".join(part for part in parts if isinstance(part, str))
