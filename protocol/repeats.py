"""Notice an agent that goes round in a circle: the same few calls, with the same results, turn after turn."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from hermes_xml.protocol.routes import Json, objects_in

_LONGEST_CYCLE = 4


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


def next_in_cycle(messages: Sequence[Json]) -> frozenset[CallKey]:
    """The calls that would begin a third round, where a chat conversation ends in two with the same results."""
    last = list(islice(_calls_backwards(messages), 2 * _LONGEST_CYCLE))
    rounds = (last[:period] for period in range(1, _LONGEST_CYCLE + 1) if last[:period] == last[period : 2 * period])
    return frozenset(calls[-1][0] for calls in rounds if calls and all(result is not None for _, result in calls))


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
