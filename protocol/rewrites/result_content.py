"""What a tool returned or a message holds, and whether a call failed.

vLLM reads only a string or a list of parts, and no status.
"""

from collections.abc import Callable
from typing import Any

from hermes_xml.protocol.rewrites.notes import unreadable
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import TEXT_KINDS, json_text, map_entries, map_parts, text_kind, text_part
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES, Json, Route

# A part has one of these fields. A row that only shares its type, such as {"type": "file", "name": "a"}, has none.
_PAYLOADS: dict[str, dict[str, type]] = {
    **{kind: {"text": str} for kind in TEXT_KINDS},
    **{kind: {kind: object} for kind in ("image_url", "audio_url", "video_url", "image_embeds")},
    "input_image": {"image_url": object, "file_id": str},
    "input_audio": {"input_audio": dict, "audio_url": str, "file_id": str},
    "input_file": {"file_data": str, "file_id": str, "file_url": str},
    "file": {"file": dict},
    "image": {"source": dict, "mimeType": str},
    "audio": {"mimeType": str},
    "resource": {"resource": dict},
    "document": {"source": dict},
    "search_result": {"content": list},
    "tool_reference": {"tool_name": str, "name": str},
    "prompt_embeds": {"data": str},
}

_FAILED = "[Error: this call failed.]"
_STATUS_LABELS = {
    "failed": _FAILED,
    "error": _FAILED,
    "incomplete": "[This result is incomplete.]",
    "running": "[This call is still running.]",
}


def with_results_as_text(body: Json, target: Target) -> Json:
    kind = text_kind(target.route)
    return _map_results(body, target.route, lambda result, key: {**result, key: _readable(result.get(key), kind)})


def with_objects_as_text(body: Json, target: Target) -> Json:
    """The same for any other message whose content is an object, or has text parts of another route's type."""
    kind = text_kind(target.route)

    def readable(entry: Json) -> Json:
        if isinstance(entry.get("content"), dict):
            return {**entry, "content": _readable(entry["content"], kind)}
        if target.route == RESPONSES and entry.get("role") not in (None, "assistant"):
            return map_parts(entry, lambda part: _as_part(part, kind) if _is_part(part) else part)
        return entry

    return map_entries(body, readable)


def _readable(content: Any, kind: str) -> Any:
    if content is None or isinstance(content, str):
        return content or ""
    items = content if isinstance(content, list) else [content]
    return [_as_part(item, kind) for item in items] if any(map(_is_part, items)) else json_text(content)


def _is_part(item: Any) -> bool:
    payloads = _PAYLOADS.get(str(item.get("type")), {}) if isinstance(item, dict) else {}
    return any(key in item and isinstance(item[key], kind) for key, kind in payloads.items())


def _as_part(item: Any, kind: str) -> Json:
    if not _is_part(item):
        return text_part(item if isinstance(item, str) else json_text(item), kind)
    if item["type"] in TEXT_KINDS and item["type"] != kind:
        return text_part(item["text"], kind)
    if item["type"] == "input_audio" and "input_audio" not in item:  # vLLM reads only chat's form of it
        return text_part(unreadable("audio"), kind)
    if item["type"] == "resource":  # This and the next are MCP's, which some clients pass on as they are.
        return text_part(str(item["resource"].get("text") or unreadable("a file")), kind)
    return text_part(unreadable(item["type"]), kind) if item["type"] in ("image", "audio") and "data" in item else item


def with_failures_labelled(body: Json, target: Target) -> Json:
    def labelled(result: Json, key: str) -> Json:
        label = _FAILED if result.get("is_error") else _STATUS_LABELS.get(str(result.get("status")))
        if label is None:
            return result
        if isinstance(result[key], list):
            return {**result, key: [text_part(label, text_kind(target.route)), *result[key]]}
        return {**result, key: f"{label}\n{result[key]}"}

    return _map_results(body, target.route, labelled)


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
