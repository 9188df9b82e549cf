"""What a tool returned or a message holds, and whether a call failed.

vLLM reads only a string or a list of the route's own parts, and no status. One other item costs the whole list.
"""

from collections.abc import Callable
from typing import Any

from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import (
    REASONING_KINDS,
    TEXT_KINDS,
    TOOL_CHANGES,
    json_text,
    map_entries,
    map_parts,
    map_strings,
    text_kind,
    text_part,
    unless_binary,
    unreadable,
)
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES, Json, Route

_TEXT_KEYS = (
    "type",
    "text",
    "annotations",
    "citations",
    "logprobs",
    "_meta",
    "cache_control",
    "prompt_cache_breakpoint",
)
_LANGCHAIN_ID = "lc_"
_CHAT_MEDIA = ("image_url", "audio_url", "video_url", "image_embeds", "audio_embeds", "video_embeds", "input_audio")
_MESSAGES_BLOCKS = ("tool_use", "tool_result", *TOOL_CHANGES)

_KNOWN_STATUSES = (None, "in_progress", "completed", "incomplete")
_FAILED = "[Error: this call failed.]"
_STATUS_LABELS = {
    "failed": _FAILED,
    "error": _FAILED,
    "incomplete": "[This result is incomplete.]",
    "running": "[This call is still running.]",
}


def with_results_as_text(body: Json, target: Target) -> Json:
    route = target.route
    return _map_results(body, route, lambda result, key: {**result, key: _readable(result.get(key), route)})


def _readable(content: Any, route: Route) -> Any:
    if content is None or isinstance(content, str):
        return content or ""
    items = content if isinstance(content, list) else [content]
    parts = [None if _is_row_with_text(item) else _as_part(item, route) for item in items]
    if not any(parts):
        return json_text(content)
    return [part or _as_text(item, route) for item, part in zip(items, parts, strict=True)]


def _is_row_with_text(item: Any) -> bool:
    """As in `{"type": "text", "text": "Hi.", "author": "Ann"}`, which as a part would lose its author."""
    if not isinstance(item, dict) or item.get("type") not in TEXT_KINDS:
        return False
    others = (value for key, value in item.items() if key not in _TEXT_KEYS and value is not None)
    return not all(str(value).startswith(_LANGCHAIN_ID) for value in others)


def with_own_parts(body: Json, target: Target) -> Json:
    """The same for each message, and for the `system` of /v1/messages."""
    route = target.route

    def readable(holder: Json, key: str = "content") -> Json:
        content = holder.get(key)
        if isinstance(content, list):
            return {**holder, key: [_in_message(item, holder.get("role"), route) for item in content]}
        if isinstance(content, dict) or (content is None and route != CHAT):
            return {**holder, key: _readable(content, route)}
        return holder

    if route == MESSAGES and body.get("system"):
        body = readable(body, "system")
    return map_entries(body, lambda entry: readable(entry) if "role" in entry else entry)


def _in_message(item: Any, role: object, route: Route) -> Json:
    """Some parts stand only in a message. vLLM or a later rewrite reads those."""
    match item:
        case {"type": "output_text", "text": str()} if role == "assistant" and route == RESPONSES:
            return dict(item)
        case {"type": kind} if role == "assistant" and kind in (*REASONING_KINDS, "refusal"):
            return dict(item)
        case {"type": kind} if route == MESSAGES and kind in _MESSAGES_BLOCKS:
            return dict(item)
        case dict() if route == CHAT and "type" not in item and not item.keys().isdisjoint(_CHAT_MEDIA):
            return item
        case {"text": str() | None as text} if item.keys() <= {"type", "text"} and item.get("type") in (None, "text"):
            return text_part(text or "", text_kind(route))
    return _as_part(item, route) or _as_text(map_strings(item, unless_binary), route)


def _as_text(item: Any, route: Route) -> Json:
    return text_part(item if isinstance(item, str) else json_text(item), text_kind(route))


def _as_part(item: Any, route: Route) -> Json | None:
    """Any route's part, or MCP's, in this route's shape. A row that only shares a part's type lacks its payload."""
    match item:
        case {"type": kind, "text": str(text)} if kind in TEXT_KINDS:
            return dict(item) if kind == text_kind(route) else _as_text(text, route)
        case {"type": "image_url" | "input_image", "image_url": str(url) | {"url": str(url)}}:
            return _as_image(item, url, route)
        case {"type": "image", "source": {"type": "url", "url": str(url)}}:
            return _as_image(item, url, route)
        case {"type": "image", "source": {"data": str(data)} as source}:
            return _as_image(item, f"data:{source.get('media_type', 'image/jpeg')};base64,{data}", route)
        case {"type": "image", "data": str(data), "mimeType": str(media_type)}:
            return _as_image(item, f"data:{media_type};base64,{data}", route)
        case {"type": "input_audio", "input_audio": dict()} if route != MESSAGES:
            return dict(item)
        case {"type": kind} if kind in _CHAT_MEDIA and (item.get(kind) or item.get("uuid")):
            return dict(item) if route == CHAT else _as_text(unreadable(kind), route)
        case {"type": "audio", "data": str()} | {"type": "input_audio", "audio_url": str()}:
            return _as_text(unreadable("audio"), route)
        case {"type": "resource", "resource": {"text": str(text)}}:
            return _as_text(text, route)
        case {"type": "resource", "resource": {"blob": str()}}:
            return _as_text(unreadable("a file"), route)
        case {"type": "tool_reference"} if route != RESPONSES and (item.get("tool_name") or item.get("name")):
            return dict(item)
        case {"type": "prompt_embeds", "data": str()}:
            return dict(item)
    return item if _is_document(item) else None


def _is_document(item: Any) -> bool:
    """Or else a file that is given by its id. The rewrite `documents` reads both."""
    match item:
        case (
            {"type": "document", "source": {"type": "text" | "content" | "base64" | "url" | "file"}}
            | {"type": "search_result", "source": str(), "content": list()}
            | {"type": "file", "file": {"file_data": str()} | {"file_id": str()}}
            | {"type": "image", "source": {"file_id": str()}}
            | {"type": "input_image" | "input_audio" | "input_file", "file_id": str()}
            | {"type": "input_file", "file_data": str()}
            | {"type": "input_file", "file_url": str()}
            | {"type": "input_video_reference", "video_id": str()}
        ):
            return True
    return False


def _as_image(part: Json, url: str, route: Route) -> Json:
    shapes: dict[Route, Json] = {
        CHAT: {"type": "image_url", "image_url": {"url": url}},
        RESPONSES: {"type": "input_image", "image_url": url},
        MESSAGES: {"type": "image", "source": {"type": "url", "url": url}},
    }
    own = shapes[route]
    has_own_shape = part["type"] == own["type"] and all(type(part.get(key)) is type(own[key]) for key in own)
    return part if has_own_shape else own


def with_failures_labelled(body: Json, target: Target) -> Json:
    def labelled(result: Json, key: str) -> Json:
        has_failed = result.get("is_error") or result.get("isError")
        label = _FAILED if has_failed else _STATUS_LABELS.get(str(result.get("status")))
        if label is None:
            return result
        if isinstance(result[key], list):
            return {**result, key: [text_part(label, text_kind(target.route)), *result[key]]}
        return {**result, key: f"{label}\n{result[key]}"}

    body = _map_results(body, target.route, labelled)
    return map_entries(body, _with_known_status) if target.route == RESPONSES else body


def _with_known_status(item: Json) -> Json:
    """vLLM refuses any other, on every type of item."""
    return item if item.get("status") in _KNOWN_STATUSES else {**item, "status": "completed"}


def _map_results(body: Json, route: Route, change: Callable[[Json, str], Json]) -> Json:
    """`change` gets each result, and the key of its content."""

    def in_block(block: Json) -> Json:
        return change(block, "content") if block.get("type") == "tool_result" else block

    def in_entry(entry: Json) -> Json:
        if route == MESSAGES:
            return map_parts(entry, in_block)
        if route == CHAT:
            return change(entry, "content") if entry.get("role") == "tool" else entry
        return change(entry, "output") if entry.get("type") == "function_call_output" else entry

    return map_entries(body, in_entry)
