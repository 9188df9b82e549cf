"""Replay a failing request on its own route, changing one thing at a time, and record which changes cure it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from hermes_xml.cli.client.completion import Completion
from hermes_xml.cli.client.faults import (
    ENDED_LOOPS,
    REPORTED_ONLY,
    ReplyFault,
    exchange_fault,
    find_fault,
    override_fault,
    reported_fault,
    tool_choice_in,
)
from hermes_xml.cli.client.refused_calls import naming_refusal
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.probe.edits import Replayable
from hermes_xml.cli.terminal import one_line

Change = Literal["none", "cache_salt", "stream", "ceiling", "history", "tool_alone", "tool_removed", "control"]

_CHANCE_OF_A_FALSE_CURE = 0.05
_MOST_PASSES = 30
_ROOMY_CEILING = 8192
_REFUSALS = ("refused", "server_error")
# After one of these, any sound answer is a cure. After any other fault it takes a call.
_NO_ANSWER = (*_REFUSALS, "broken", "cut")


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


@dataclass(frozen=True)
class _Experiment:
    change: Change
    label: str
    make_request: Callable[[], Replayable]
    """Called for each pass, since a `cache_salt` is fresh only once."""
    tool: str | None = None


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
    needed = _passes_for_a_cure(len(faults) / passes, passes)
    for experiment in _experiments(server, request, faults, tool):
        yield _try(server, experiment, needed, prose_cures=faults[0].kind in _NO_ANSWER)


def _experiments(
    server: Server, request: Replayable, faults: list[ReplyFault], tool: str | None
) -> Iterator[_Experiment]:
    yield _Experiment("cache_salt", "a fresh cache_salt", request.salted)
    streams = bool(request.body.get("stream"))
    yield _Experiment("stream", "no streaming" if streams else "streaming", lambda: request.streamed(not streams))
    if ceiling := _roomier_ceiling(server, request):
        yield _Experiment("ceiling", f"a ceiling of {ceiling} tokens", lambda: request.with_ceiling(ceiling))
    if shortened := request.without_history():
        yield _Experiment("history", "no history", lambda: shortened)
    names = request.tool_names
    if faults[0].kind in _REFUSALS and (refused := _refused_tool(server, request)):
        others = request.with_tools(set(names) - {refused})
        yield _Experiment("tool_removed", f"without {one_line(refused, 40)}", lambda: others, refused)
    suspects = (tool, tool_choice_in(request.body, request.api).named, *(fault.tool for fault in faults))
    suspect = next((name for name in suspects if name in names), None)
    if suspect is not None and len(names) > 1:
        alone = request.with_tools({suspect})
        yield _Experiment("tool_alone", f"{one_line(suspect, 40)} alone", lambda: alone, suspect)
    yield _Experiment("control", "as it is, again", lambda: request)


def _try(server: Server, experiment: _Experiment, passes: int, prose_cures: bool) -> Trial:
    for number in range(1, passes + 1):
        request = experiment.make_request()
        fault = _fault_of(request, server.ask(request.api, request.body))
        if fault and not (prose_cures and fault.kind == "prose"):
            return Trial(experiment.change, experiment.label, number, [fault], experiment.tool)
    return Trial(experiment.change, experiment.label, passes, [], experiment.tool)


def _fault_of(request: Replayable, reply: Completion) -> ReplyFault | None:
    return naming_refusal(find_fault(request.body, reply, request.api) or override_fault(reply), reply)


def _passes_for_a_cure(failure_rate: float, least: int) -> int:
    """A request that fails only now and then needs more clean passes before a change may be called a cure."""
    if failure_rate == 1:
        return least
    return max(least, min(_MOST_PASSES, math.ceil(math.log(_CHANCE_OF_A_FALSE_CURE, 1 - failure_rate))))


def _roomier_ceiling(server: Server, request: Replayable) -> int | None:
    """Several times the request's own, or all that the context leaves. None if there is nothing to change."""
    if request.ceiling is None:
        return None
    ceiling = max(4 * request.ceiling, _ROOMY_CEILING)
    context = server.models().get(request.body["model"])
    prompt_tokens = server.ask(request.api, request.one_token().body).prompt_tokens
    if context and prompt_tokens:
        ceiling = min(ceiling, context - prompt_tokens)
    return None if ceiling == request.ceiling else ceiling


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
