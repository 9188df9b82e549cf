"""The three routes, and small readers for the JSON that they take."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Final, Literal

Json = dict[str, Any]
Route = Literal["/v1/chat/completions", "/v1/responses", "/v1/messages"]

CHAT: Final = "/v1/chat/completions"
RESPONSES: Final = "/v1/responses"
MESSAGES: Final = "/v1/messages"
ROUTES: tuple[Route, ...] = (CHAT, RESPONSES, MESSAGES)

INSTRUCTION_ROLES = ("system", "developer")

_MESSAGES_FIELDS = {"system", "stop_sequences", "output_config"}
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "image")

PROBE_HEADER = "x-hermes-xml-probe"
"""Our own commands send it. They provoke faults on purpose, and those are not the server's."""
LEVEL_HEADER = "x-hermes-xml-level"
"""The reply to such a request has the server's default level in it."""


class RequestError(ValueError):
    """A request that the server refuses with a 400. The message names the cause."""


class MalformedError(RequestError):
    """A field has the wrong type, or is missing."""


@contextmanager
def reading_json() -> Iterator[None]:
    """Around code that takes a body's shape on trust. Checking each field is the work of vLLM's own models."""
    try:
        yield
    except KeyError as error:
        raise MalformedError(f"an object in the request lacks its {error}") from error
    except (AttributeError, TypeError, RecursionError) as error:
        raise MalformedError(f"a field of the request has the wrong type ({error})") from error


def route_of(body: Json) -> Route:
    """The route that a body was written for, by its shape. A body that fits two routes is read as chat."""
    if body.get("messages") is None and "input" in body:
        return RESPONSES
    tools = objects_in(body.get("tools"))
    if any("function" in tool for tool in tools):
        return CHAT
    if _MESSAGES_FIELDS & body.keys() or any("input_schema" in tool for tool in tools):
        return MESSAGES
    blocks = (block for message in objects_in(body.get("messages")) for block in objects_in(message.get("content")))
    return MESSAGES if any(block.get("type") in _MESSAGES_BLOCKS for block in blocks) else CHAT


def is_instruction(message: Json) -> bool:
    return message.get("role") in INSTRUCTION_ROLES


def json_object(text: str | bytes) -> Json | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def objects_in(value: object) -> list[Json]:
    """The objects of a list, and none for any other value."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def without(holder: Json, *keys: str) -> Json:
    return {key: value for key, value in holder.items() if key not in keys}


def text_of(content: object, separator: str = "\n") -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if not isinstance(content, list):
        return "" if content is None else str(content)
    texts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return separator.join(text for text in texts if isinstance(text, str))


def materialize(messages: Iterable[Json]) -> None:
    """Pydantic leaves a list of parts as an iterator. This works in place, as vLLM may store these very messages."""
    for message in messages:
        message.update({key: list(value) for key, value in message.items() if isinstance(value, Iterator)})
