"""Replay a failing request, changing one thing at a time, and record which changes cure it."""

import math
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from hermes_xml.cli.chat_shapes import INSTRUCTION_ROLES, named_tool
from hermes_xml.cli.client.faults import CEILING_KEYS, Fault, ceiling_of, exchange_fault, find_fault
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.terminal import one_line

Change = Literal["none", "cache_salt", "stream", "ceiling", "history", "tool_alone", "tool_removed", "control"]

_CHANCE_OF_A_FALSE_CURE = 0.05
_MOST_PASSES = 30
_ROOMY_CEILING = 8192


@dataclass(frozen=True)
class Trial:
    change: Change
    label: str
    passes: int
    faults: list[Fault]
    tool: str | None = None
    """The tool that the change singles out."""

    @property
    def clean(self) -> bool:
        return not self.faults


def replay(server: Server, body: Json, passes: int, tool: str | None) -> Iterator[Trial]:
    """The request as it is; then, if it fails, each change; then the request as it is once more."""
    faults = [fault for _ in range(passes) if (fault := find_fault(body, server.chat(body)))]
    if any(fault.kind != "prose" for fault in faults):
        faults = [fault for fault in faults if fault.kind != "prose"]
    yield Trial("none", "as it is", passes, faults)
    if not faults:
        return
    needed = _passes_for_a_cure(len(faults) / passes, passes)

    def trial(change: Change, label: str, make_body: Callable[[], Json], tool: str | None = None) -> Trial:
        for number in range(1, needed + 1):
            changed = make_body()
            fault = find_fault(changed, server.chat(changed))
            # Where the server refused the request, any sound answer is a cure. Elsewhere it takes a call.
            if fault and not (fault.kind == "prose" and faults[0].kind in ("refused", "server_error", "broken", "cut")):
                return Trial(change, label, number, [fault], tool)
        return Trial(change, label, needed, [], tool)

    yield trial("cache_salt", "a fresh cache_salt", lambda: {**body, "cache_salt": secrets.token_urlsafe(32)})
    if body.get("stream"):
        yield trial("stream", "no streaming", lambda: {**_without(body, "stream_options"), "stream": False})
    else:
        yield trial("stream", "streaming", lambda: {**body, "stream": True})
    if raised := _with_higher_ceiling(server, body):
        label = f"a ceiling of {ceiling_of(raised)} tokens" if ceiling_of(raised) else "no ceiling but the context"
        yield trial("ceiling", label, lambda: raised)
    if shortened := _without_history(body):
        yield trial("history", "no history", lambda: shortened)
    if faults[0].kind in ("refused", "server_error") and (refused := _refused_tool(server, body)):
        label = f"without {one_line(refused, 40)}"
        yield trial("tool_removed", label, lambda: _without_tool(body, refused), refused)
    names = [each["function"]["name"] for each in body["tools"]]
    suspects = (tool, named_tool(body.get("tool_choice")), *(fault.tool for fault in faults))
    suspect = next((name for name in suspects if name in names), None)
    if suspect is not None and len(names) > 1:
        alone = {**body, "tools": [each for each in body["tools"] if each["function"]["name"] == suspect]}
        yield trial("tool_alone", f"{one_line(suspect, 40)} alone", lambda: alone, suspect)
    yield trial("control", "as it is, again", lambda: body)


def _passes_for_a_cure(failure_rate: float, least: int) -> int:
    """A request that fails only now and then needs more clean passes before a change may be called a cure."""
    if failure_rate == 1:
        return least
    return max(least, min(_MOST_PASSES, math.ceil(math.log(_CHANCE_OF_A_FALSE_CURE, 1 - failure_rate))))


def _with_higher_ceiling(server: Server, body: Json) -> Json | None:
    ceiling, unbounded = ceiling_of(body), _without(body, *CEILING_KEYS)
    if ceiling is None:
        return None
    raised = {**unbounded, "max_tokens": max(4 * ceiling, _ROOMY_CEILING)}
    context = server.models().get(body["model"])
    prompt_tokens = server.chat(_one_token(body)).prompt_tokens
    return unbounded if context and prompt_tokens and prompt_tokens + raised["max_tokens"] > context else raised


def _without_history(body: Json) -> Json | None:
    """The leading instructions and the last thing that the user said."""
    messages = body["messages"]
    first_turn = next((index for index, each in enumerate(messages) if each["role"] not in INSTRUCTION_ROLES), 0)
    kept = messages[:first_turn] + [message for message in messages if message["role"] == "user"][-1:]
    return {**body, "messages": kept} if first_turn < len(kept) < len(messages) else None


def _refused_tool(server: Server, body: Json) -> str | None:
    """Halve the tools until one is left that the server refuses by itself, where it takes the request with none."""

    def is_refused(tools: list[Json]) -> bool:
        free_choice = _one_token(_without(body, "tools", "tool_choice"))
        choice = "required" if named_tool(body.get("tool_choice")) else body.get("tool_choice", "auto")
        changed = {**free_choice, "tools": tools, "tool_choice": choice} if tools else free_choice
        return exchange_fault(server.chat(changed)) is not None

    tools = body["tools"]
    if is_refused([]):
        return None
    while len(tools) > 1:
        first, second = tools[: len(tools) // 2], tools[len(tools) // 2 :]
        tools = first if is_refused(first) else second
    return str(tools[0]["function"]["name"]) if is_refused(tools) else None


def _without_tool(body: Json, name: str) -> Json:
    tools = [each for each in body["tools"] if each["function"]["name"] != name]
    if tools and named_tool(body.get("tool_choice")) != name:
        return {**body, "tools": tools}
    return {**_without(body, "tool_choice", "tools"), **({"tools": tools} if tools else {})}


def _one_token(body: Json) -> Json:
    return {**_without(body, *CEILING_KEYS, "stream", "stream_options", "min_tokens"), "max_tokens": 1}


def _without(body: Json, *keys: str) -> Json:
    return {key: value for key, value in body.items() if key not in keys}
