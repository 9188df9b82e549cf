"""Notice an agent that goes round in a circle: the same call, with the same result, turn after turn."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from hermes_xml.protocol.routes import Json, objects_in


class CallKey(NamedTuple):
    """Equal for calls that differ only in the order of their keys, or in their spacing."""

    name: str
    arguments: str


def call_key(name: str, arguments: object) -> CallKey:
    """`arguments` are JSON text, or what that decodes to."""
    try:
        decoded = json.loads(arguments) if isinstance(arguments, str) else arguments
        return CallKey(name, json.dumps(decoded, sort_keys=True))
    except (ValueError, RecursionError):
        return CallKey(name, arguments if isinstance(arguments, str) else "")


def repeated_call(messages: Sequence[Json]) -> CallKey | None:
    """The last call of a chat conversation, if the one before it was the same and had the same result."""
    match list(islice(_calls_backwards(messages), 2)):
        case [(call, result), earlier] if result is not None and earlier == (call, result):
            return call
    return None


def _calls_backwards(messages: Sequence[Json]) -> Iterator[tuple[CallKey, Any]]:
    """Each call with its result, or None. Some clients use an id again in each turn, and some give none."""
    results: list[Json] = []
    for message in reversed(messages):
        if message.get("role") == "tool":
            results.append(message)
        elif calls := objects_in(message.get("tool_calls")):
            for call in reversed(calls):
                function = call.get("function") or {}
                yield call_key(function.get("name", ""), function.get("arguments")), _take_result(call, results)
            results.clear()


def _take_result(call: Json, results: list[Json]) -> Any:
    for index, result in enumerate(results):
        if result.get("tool_call_id") in (call.get("id"), None, ""):
            return results.pop(index).get("content") or ""
    return None
