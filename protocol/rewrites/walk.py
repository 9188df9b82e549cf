"""Ways through a request's JSON, and the texts that rewrites put there. None of them changes what it is given.

A note stands in the prompt for what the model does not get. The client is told of it too.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from hermes_xml.protocol.routes import RESPONSES, Json, Route, text_of

TEXT_KINDS = ("text", "input_text", "output_text")
REASONING_KINDS = ("thinking", "think", "reasoning", "reasoning_text", "reasoning_content", "redacted_thinking")
TOOL_CHANGES = ("tool_addition", "tool_removal")
_CLOSING_MARKS = re.compile(r"[.,;:!?)]+(?:\s|$)")
"""Those that end a clause, unlike the start of `.5` or `.env`."""

_NOTE = re.compile(r"\[(Left out, as this (?:model cannot read it|server takes only the newest): [\w ]{1,80})\]")
_DATA_URL = re.compile(r"data:[\w/.+-]*;base64,")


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


def arguments_in(value: object) -> Json | None:
    """The object that a call's arguments stand for. As text, they may be encoded twice or hold a raw newline."""
    try:
        while isinstance(value, str):
            value = json.loads(value, strict=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def text_kind(route: Route) -> str:
    return "input_text" if route == RESPONSES else "text"


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def would_glue(before: str, after: str) -> bool:
    """Whether two texts would run into each other, as `4` and `2 gauges` do. A citation may end before a stop."""
    return bool(before[-1:].strip() and after[:1].strip()) and not _CLOSING_MARKS.match(after)


def unglued(texts: Iterable[str]) -> str:
    """The texts as one, with a new line wherever they would run into each other."""
    pieces = [""]
    for text in filter(None, texts):
        pieces += ("\n", text) if would_glue(pieces[-1], text) else (text,)
    return "".join(pieces)


def text_part(text: str, kind: str = "text") -> Json:
    return {"type": kind, "text": text}


def as_parts(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return [text_part(str(content))] if content else []


def unreadable(what: str) -> str:
    return f"[Left out, as this model cannot read it: {what}]"


def unless_binary(text: str) -> str:
    return unreadable("a file") if _DATA_URL.match(text) else text


def surplus(what: str) -> str:
    return f"[Left out, as this server takes only the newest: {what}]"


def notes_in(messages: Iterable[Json]) -> tuple[str, ...]:
    """Each kind of note once."""
    texts = (text_of(message.get("content")) for message in messages)
    return tuple(dict.fromkeys(note for text in texts for note in _NOTE.findall(text)))
