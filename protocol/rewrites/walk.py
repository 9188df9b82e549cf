"""Ways through a request's JSON. None of them changes what it is given."""

from collections.abc import Callable
from typing import Any

from hermes_xml.protocol.routes import Json


def map_entries(body: Json, change: Callable[[Json], Json]) -> Json:
    """The body with each of its messages, or of its input items, changed."""
    return expand_entries(body, lambda entry: [change(entry)])


def expand_entries(body: Json, change: Callable[[Json], list[Json]]) -> Json:
    key = "messages" if body.get("messages") is not None else "input"
    if not isinstance(body.get(key), list):
        return body
    return {**body, key: [changed for entry in body[key] for changed in change(entry)]}


def map_parts(holder: Json, change: Callable[[Json], Json], key: str = "content") -> Json:
    parts = holder.get(key)
    if not isinstance(parts, list):
        return holder
    return {**holder, key: [change(part) if isinstance(part, dict) else part for part in parts]}


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Keys too."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): map_strings(item, change) for key, item in value.items()}
    return value


def without_arguments(call: Json) -> Json:
    return {**call, "function": {**call["function"], "arguments": "{}"}}


def text_part(text: str, kind: str = "text") -> Json:
    return {"type": kind, "text": text}


def as_parts(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return [text_part(str(content))] if content else []
