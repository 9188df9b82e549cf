"""Replay a failing request on its own route, changing one thing at a time, and record which changes cure it."""

import math
import secrets
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from hermes_xml.cli.client.completion import MESSAGES, Api, Completion
from hermes_xml.cli.client.faults import (
    ENDED_LOOPS,
    REPORTED_ONLY,
    ReplyFault,
    exchange_fault,
    find_fault,
    naming_refusal,
    override_fault,
    reported_fault,
    tool_choice_in,
)
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.terminal import one_line
from hermes_xml.protocol.routes import INSTRUCTION_ROLES, objects_in, without
from hermes_xml.protocol.tools import flat_name

# Codex declares tools in an item of the input.
_TOOLS_ITEM = "additional_tools"

Change = Literal["none", "cache_salt", "stream", "ceiling", "history", "tool_alone", "tool_removed", "control"]

_CHANCE_OF_A_FALSE_CURE = 0.05
_MOST_PASSES = 30
_ROOMY_CEILING = 8192
_REFUSALS = ("refused", "server_error")
# After one of these, any sound answer is a cure. After any other fault it takes a call.
_NO_ANSWER = (*_REFUSALS, "broken", "cut")


@dataclass(frozen=True)
class Replayable:
    """A request body and its route. Each change gives a new one, in the shape of that route."""

    api: Api
    body: Json

    @property
    def tool_names(self) -> list[str]:
        lists = [self.body, *filter(_declares_tools, self._entries)]
        return [name for holder in lists for name in _names(holder.get("tools"))]

    def salted(self) -> "Replayable":
        return self._with(cache_salt=secrets.token_urlsafe(32))

    def streamed(self, stream: bool) -> "Replayable":
        return self._without("stream_options")._with(stream=stream)

    def with_ceiling(self, tokens: int) -> "Replayable":
        return self._without(*self.api.ceiling_keys)._with(**{self.api.ceiling_keys[-1]: tokens})

    def one_token(self) -> "Replayable":
        """Enough to see whether the server takes the request. A thinking budget must be below the ceiling."""
        return self._without("min_tokens", "thinking").streamed(False).with_ceiling(1)

    def without_history(self) -> "Replayable | None":
        """The leading instructions and the last thing that the user said. None if that is all there is."""
        entries = self._entries
        first_turn = next((index for index, entry in enumerate(entries) if not _is_instruction(entry)), len(entries))
        later = entries[first_turn:]
        questions = list(filter(None, map(_question, later)))
        if not questions or all(_is_instruction(entry) or _question(entry) == entry for entry in later):
            return None
        kept = [*entries[:first_turn], *filter(_declares_tools, later), questions[-1]]
        return self._with(**{self.api.conversation_key: kept})

    def with_tools(self, names: Collection[str]) -> "Replayable":
        """Only these tools. A `tool_choice` that lists tools then requires any of them, or leaves the choice free."""
        changed = self._without("tools")
        if tools := _kept(self.body.get("tools"), names):
            changed = changed._with(tools=tools)
        if any(map(_declares_tools, self._entries)):
            entries = [_kept_in_item(entry, names) for entry in self._entries]
            changed = changed._with(**{self.api.conversation_key: list(filter(None, entries))})
        if not names:
            return changed._without("tool_choice")
        choice = self.body.get("tool_choice")
        return changed._with(tool_choice=self._unnamed(choice)) if isinstance(choice, dict) else changed

    def _unnamed(self, choice: Json) -> Any:
        if self.api is MESSAGES:
            return {"type": "any"} if "name" in choice else choice
        return choice.get("mode", "required")

    @property
    def _entries(self) -> list[Json]:
        return objects_in(self.body.get(self.api.conversation_key))

    def _with(self, **fields: Any) -> "Replayable":
        return replace(self, body={**self.body, **fields})

    def _without(self, *keys: str) -> "Replayable":
        return replace(self, body=without(self.body, *keys))


def _declares_tools(entry: Json) -> bool:
    return entry.get("type") == _TOOLS_ITEM


def _is_instruction(entry: Json) -> bool:
    return entry.get("role") in INSTRUCTION_ROLES or _declares_tools(entry)


def _question(entry: Json) -> Json | None:
    """What the user said in an entry. On /v1/messages, tools' results come in the user's turns too."""
    if entry.get("role") != "user":
        return None
    if not isinstance(entry.get("content"), list):
        return entry
    blocks = [block for block in objects_in(entry["content"]) if block.get("type") != "tool_result"]
    return {**entry, "content": blocks} if blocks else None


def _name(tool: Json, namespace: str | None) -> str:
    """A provider's tool may have only a type."""
    function = tool["function"] if isinstance(tool.get("function"), dict) else tool
    return flat_name(namespace, str(function.get("name") or tool.get("type")))


def _names(tools: object, namespace: str | None = None) -> list[str]:
    names = []
    for tool in objects_in(tools):
        if tool.get("type") == "namespace":
            names += _names(tool.get("tools"), tool.get("name"))
        else:
            names.append(_name(tool, namespace))
    return names


def _kept(tools: object, names: Collection[str], namespace: str | None = None) -> list[Json]:
    kept = []
    for tool in objects_in(tools):
        if tool.get("type") == "namespace":
            if members := _kept(tool.get("tools"), names, tool.get("name")):
                kept.append({**tool, "tools": members})
        elif _name(tool, namespace) in names:
            kept.append(tool)
    return kept


def _kept_in_item(entry: Json, names: Collection[str]) -> Json | None:
    if not _declares_tools(entry):
        return entry
    tools = _kept(entry.get("tools"), names)
    return {**entry, "tools": tools} if tools else None


@dataclass(frozen=True)
class Trial:
    change: Change
    label: str
    passes: int
    faults: list[ReplyFault]
    tool: str | None = None
    """The tool that the change singles out."""

    @property
    def clean(self) -> bool:
        return not self.faults


def replay(server: Server, request: Replayable, passes: int, tool: str | None) -> Iterator[Trial]:
    """The request as it is; then, if it fails, each change; then the request as it is once more."""
    replies = [server.ask(request.api, request.body) for _ in range(passes)]
    shown = [fault for reply in replies if (fault := _fault_of(request, reply))]
    reported = list(filter(None, map(reported_fault, replies)))
    loops = [fault for fault in (*reported, *shown) if fault.kind in (*ENDED_LOOPS, "loop")]
    faults = loops or [fault for fault in shown if fault.kind != "prose"] or reported or shown
    yield Trial("none", "as it is", passes, faults)
    if not faults or loops or faults[0].kind in REPORTED_ONLY:  # The cause is plain already.
        return
    yield from _try_changes(server, request, faults, tool, _passes_for_a_cure(len(faults) / passes, passes))


def _try_changes(
    server: Server, request: Replayable, faults: list[ReplyFault], tool: str | None, passes: int
) -> Iterator[Trial]:
    prose_cures = faults[0].kind in _NO_ANSWER

    def trial(change: Change, label: str, changed: Replayable, singled_out: str | None = None) -> Trial:
        for number in range(1, passes + 1):
            sent = changed.salted() if change == "cache_salt" else changed  # A salt is fresh only once.
            fault = _fault_of(sent, server.ask(sent.api, sent.body))
            if fault and not (prose_cures and fault.kind == "prose"):
                return Trial(change, label, number, [fault], singled_out)
        return Trial(change, label, passes, [], singled_out)

    yield trial("cache_salt", "a fresh cache_salt", request)
    streams = bool(request.body.get("stream"))
    yield trial("stream", "no streaming" if streams else "streaming", request.streamed(not streams))
    if ceiling := _roomier_ceiling(server, request):
        yield trial("ceiling", f"a ceiling of {ceiling} tokens", request.with_ceiling(ceiling))
    if shortened := request.without_history():
        yield trial("history", "no history", shortened)
    names = request.tool_names
    if faults[0].kind in _REFUSALS and (refused := _refused_tool(server, request)):
        others = request.with_tools(set(names) - {refused})
        yield trial("tool_removed", f"without {one_line(refused, 40)}", others, refused)
    suspects = (tool, tool_choice_in(request.body, request.api).named, *(fault.tool for fault in faults))
    suspect = next((name for name in suspects if name in names), None)
    if suspect is not None and len(names) > 1:
        yield trial("tool_alone", f"{one_line(suspect, 40)} alone", request.with_tools({suspect}), suspect)
    yield trial("control", "as it is, again", request)


def _fault_of(request: Replayable, reply: Completion) -> ReplyFault | None:
    return naming_refusal(find_fault(request.body, reply, request.api) or override_fault(reply), reply)


def _passes_for_a_cure(failure_rate: float, least: int) -> int:
    """A request that fails only now and then needs more clean passes before a change may be called a cure."""
    if failure_rate == 1:
        return least
    return max(least, min(_MOST_PASSES, math.ceil(math.log(_CHANCE_OF_A_FALSE_CURE, 1 - failure_rate))))


def _roomier_ceiling(server: Server, request: Replayable) -> int | None:
    """Several times the request's own, or all that the context leaves. None if there is nothing to change."""
    own = request.api.ceiling_of(request.body)
    if own is None:
        return None
    ceiling = max(4 * own, _ROOMY_CEILING)
    context = server.models().get(request.body["model"])
    prompt_tokens = server.ask(request.api, request.one_token().body).prompt_tokens
    if context and prompt_tokens:
        ceiling = min(ceiling, context - prompt_tokens)
    return None if ceiling == own else ceiling


def _refused_tool(server: Server, request: Replayable) -> str | None:
    """Halve the tools until one is left that the server refuses by itself, where it takes the request with none."""

    def is_refused(names: list[str]) -> bool:
        return exchange_fault(server.ask(request.api, request.with_tools(names).one_token().body)) is not None

    names = request.tool_names
    if not names or is_refused([]):
        return None
    while len(names) > 1:
        first, second = names[: len(names) // 2], names[len(names) // 2 :]
        names = first if is_refused(first) else second
    return names[0] if is_refused(names) else None
