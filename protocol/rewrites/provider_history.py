"""What a provider's own features left in a conversation that began there. vLLM refuses it, on every later turn."""

import re
from itertools import pairwise
from typing import Any

from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import json_text, text_part, unless_binary, unreadable
from hermes_xml.protocol.routes import Json, RequestError, objects_in, text_of, without

_READ_BY_VLLM = ("message", "reasoning", "function_call", "function_call_output")
_SEARCH_ITEMS = ("tool_search_call", "tool_search_output")
_PROVIDER_BLOCK = re.compile(r"\w+_tool_(use|result|listing)|container_upload|fallback")
_BOOKKEEPING = ("type", "id", "call_id", "status", "caller", "execution", "approval_request_id")
_OUTCOME = ("output", "outputs", "result", "results", "error", "tools")
_HOLD_THEIR_OUTCOME = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "mcp_list_tools",
)
_OPAQUE = re.compile(r"encrypted_\w+|fingerprint|signature|cache_control|prompt_cache_breakpoint")
_OPAQUE_INSIDE = re.compile(r"encrypted_(content|index|stdout)|cache_control")
"""Further in stand a tool's own arguments and schemas, where a `signature` is data."""
_FERNET_START = "gAAAAA"
_NO_OUTCOME = "[The provider ran this call, and did not pass its result on.]"


def with_updates_applied(body: Json, _: Target) -> Json:
    """A `configuration_update` holds until the next one, so the last of each setting is the request's."""
    updates = [item for item in objects_in(body.get("input")) if item.get("type") == "configuration_update"]
    if not updates:
        return body
    body = {**body, "input": [item for item in body["input"] if item.get("type") != "configuration_update"]}
    for update in updates:
        if update.get("tools"):
            raise RequestError("a configuration_update cannot change the tools on this server: send them in `tools`")
        body |= {key: {**(body.get(key) or {}), **update[key]} for key in ("reasoning", "text") if update.get(key)}
    return body


def agent_message_as_users(item: Json) -> Json:
    if item.get("type") != "agent_message":
        return item
    content = item["content"]
    heading = text_part(f"[A message from the agent {item.get('author') or 'above'}]\n", "input_text")
    parts = [text_part(content)] if isinstance(content, str) else content
    return {"role": "user", "content": [heading, *map(_agent_part, parts)]}


def _agent_part(part: Json) -> Json:
    text = part.get("text", part.get("encrypted_content"))
    return part if text is None else text_part(_decrypted(text), "input_text")


def _decrypted(text: object) -> str:
    """Only OpenAI's servers encrypt, so what this model wrote comes back as it was."""
    return unreadable("encrypted text") if str(text).startswith(_FERNET_START) else str(text)


def with_provider_items_restated(body: Json, target: Target) -> Json:
    kept = (None, *_READ_BY_VLLM, *(_SEARCH_ITEMS if "tool_search" in target.served_types else ()))

    if not isinstance(body.get("input"), list):
        return body
    items: list[Json] = []
    sent: list[Json] = [{}, *body["input"]]
    for before, item in pairwise(sent):
        if "role" in item and before.get("type") == "tool_search_call" and before.get("execution") == "server":
            items.append(_result(before.get("call_id") or before.get("id"), before, {}))
        kind = item.get("type") or ("item_reference" if item.keys() - {"type"} == {"id"} else None)
        items += [item] if kind in kept else _restated_item(str(kind), item)
    return {**body, "input": items}


def _restated_item(kind: str, item: Json) -> list[Json]:
    call_id = item.get("call_id") or item.get("id")
    fields = without(_readable(item), *_BOOKKEEPING)
    if kind == "compaction_trigger":
        raise RequestError("this server cannot compact a conversation, as an item of type 'compaction_trigger' asks")
    if kind.endswith("_output"):
        return [_result(call_id, item, fields)]
    if not (kind.endswith("_call") or kind in ("program", *_HOLD_THEIR_OUTCOME)):
        return [{"role": "user", "content": _other_item_text(kind, item, fields)}]
    outcome = {key: fields.pop(key) for key in _OUTCOME if key in fields}
    call = {"type": "function_call", "call_id": call_id, "name": kind.removesuffix("_call")}
    call["arguments"] = json_text(fields)
    is_answered_later = ("call_id" in item and kind not in _HOLD_THEIR_OUTCOME) or kind == "tool_search_call"
    return [call] if is_answered_later else [call, _result(call_id, item, outcome)]


def _result(call_id: object, item: Json, fields: Json) -> Json:
    output: Any = fields["output"] if fields.keys() == {"output"} else fields or _NO_OUTCOME
    if image := _image_of(item):
        others = without(fields, "output", "result")
        output = [{"type": "input_image", "image_url": image}, *([others] if others else [])]
    return {"type": "function_call_output", "call_id": call_id, "output": output, "status": item.get("status")}


def _image_of(item: Json) -> str | None:
    if item["type"] == "image_generation_call" and item.get("result"):
        return f"data:image/{item.get('output_format') or 'png'};base64,{item['result']}"
    output = item.get("output")
    return output.get("image_url") if item["type"] == "computer_call_output" and isinstance(output, dict) else None


def _other_item_text(kind: str, item: Json, fields: Json) -> str:
    if kind == "item_reference":
        return unreadable("an item that is given only by its id")
    if kind.endswith("compaction"):
        summary = item.get("summary") or item.get("content") or item.get("encrypted_content")
        return _summary(_decrypted(text_of(summary)) or unreadable("a summary with no text"))
    return f"[An item of type {kind}]\n{json_text(fields)}"


def _summary(text: str) -> str:
    return f"[A summary of the conversation so far]\n{text}\n"


def provider_block_as_text(block: Json) -> Json:
    if block.get("type") == "compaction":
        return text_part(_summary(block["content"]) if block.get("content") else "")
    return text_part(json_text(_readable(block))) if _PROVIDER_BLOCK.fullmatch(str(block.get("type"))) else block


def _readable(item: Json) -> Json:
    """Less what is empty, encrypted or binary."""
    return {key: _inside(value) for key, value in item.items() if value is not None and not _OPAQUE.fullmatch(key)}


def _inside(value: Any) -> Any:
    if isinstance(value, list):
        return [_inside(item) for item in value]
    if not isinstance(value, dict):
        return unless_binary(value) if isinstance(value, str) else value
    if value.get("type") == "base64":
        return unreadable("a file")
    return {key: _inside(item) for key, item in value.items() if not _OPAQUE_INSIDE.fullmatch(key)}
