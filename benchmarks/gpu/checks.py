"""That the plugin does its job on this server: each case alone, and then many at once among clients that hang up."""

import contextlib
import itertools
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx

from benchmarks.gpu.script import Script
from benchmarks.gpu.server import DEFAULT, NO_MASK, STOCK, TYPES, Json, ScriptedServer
from benchmarks.gpu.workloads import Workload
from hermes_xml.cli.client.completion import Completion
from hermes_xml.cli.errors import CommandError
from hermes_xml.grammar import render_call

_LIGHT = {
    "type": "function",
    "function": {
        "name": "light",
        "parameters": {"type": "object", "properties": {"room": {"enum": ["hall", "office"]}}, "required": ["room"]},
    },
}
_CALL = render_call("light", {"room": "office"})
_TURN = f"Yes\n</think>\n\n{_CALL}"
_DRIFT = Script(_TURN, slip=("=", " "))
_LOOP = "Wait, I should check once more which room was meant.\n" * 200

_RUNS, _REFUSED = 'light {"room": "office"}', "hermes_xml_refused"
_HANG_UP_INTERVAL = 5
_LATEST_HANG_UP = 12
"""In events of the stream."""


@dataclass(frozen=True)
class Case:
    """A request, and what its reply must have."""

    name: str
    script: Script
    mask: str
    calls: Sequence[str]
    problems: Sequence[str]
    finish_reason: str = "tool_calls"
    tokens_cut: int = 0

    def request(self, server: ScriptedServer) -> Json:
        body = server.request(self.script, [_LIGHT], self.mask)
        if self.tokens_cut:
            body["max_tokens"] = len(self.script.tokens()) - self.tokens_cut
        return body

    def fault(self, reply: Completion) -> str | None:
        expected = (list(self.calls), sorted(self.problems), self.finish_reason)
        found = (_calls(reply), sorted({problem["code"] for problem in reply.problems}), reply.finish_reason)
        return None if found == expected else f"expected {expected}, got {found}"


SHORT_CASES = (
    # The parser repairs drift too, so only the problems show who did. A mask that was not on would cost nothing.
    Case("drift shows with no mask", _DRIFT, NO_MASK, [_RUNS], ["drifted_opener"]),
    Case("drift is cured", _DRIFT, DEFAULT, [_RUNS], ["steered_markup"]),
    Case("stock's grammar is on", _DRIFT, STOCK, [_RUNS], []),
    Case("an override is reported at `types`", Script(_TURN, ("office", "phone")), TYPES, [_RUNS], ["steered_value"]),
    Case("a cut call is refused", Script(_TURN), DEFAULT, [_REFUSED], ["cut_call"], "length", tokens_cut=10),
)
CALL_LOOP = Case(
    "a loop of calls is ended",
    Script(_TURN + f"\n{_CALL}" * 9),
    DEFAULT,
    [*[_RUNS] * 6, _REFUSED],
    ["call_cycle", "repeated_call"],
)
# After the forced close, what is left of the loop is the answer's prose.
REASONING_LOOP = Case(
    "a loop in the reasoning is closed", Script(f"{_LOOP}\n{_CALL}"), DEFAULT, [_RUNS], ["reasoning_loop"]
)
SCRIPTS = [case.script for case in (*SHORT_CASES, CALL_LOOP, REASONING_LOOP)]


def run_checks(server: ScriptedServer, workload: Workload) -> dict[str, str | None]:
    """Each check's fault, by its name."""
    alone = {case.name: _ask(server, case) for case in SHORT_CASES}
    faults = {case.name: case.fault(alone[case.name]) for case in SHORT_CASES}
    loops = [CALL_LOOP, REASONING_LOOP] if workload.has_reasoning_loop else [CALL_LOOP]
    with _threads(1) as pool:  # The loops are long, so they run beside the mixed requests.
        replies = pool.map(lambda case: _ask(server, case), loops)
        mixed = _mixed_fault(server, workload, alone)
        faults |= {case.name: case.fault(reply) for case, reply in zip(loops, replies, strict=True)}
    return {**faults, f"{workload.mixed_requests} mixed requests, among hang-ups, each equal the same alone": mixed}


def _mixed_fault(server: ScriptedServer, workload: Workload, alone: dict[str, Completion]) -> str | None:
    chance = random.Random(0)
    cases = list(itertools.islice(itertools.cycle(SHORT_CASES), workload.mixed_requests))
    chance.shuffle(cases)
    replies, hang_ups = [], []
    with _threads(workload.mixed_at_once) as pool:
        for number, case in enumerate(cases):
            replies.append(pool.submit(_ask, server, case))
            if number % _HANG_UP_INTERVAL == 0:
                hang_ups.append(pool.submit(_hang_up, server, case, chance.randint(1, _LATEST_HANG_UP)))
        for hang_up in hang_ups:
            hang_up.result()
        answered = [(case, reply.result()) for case, reply in zip(cases, replies, strict=True)]
    differing = [(case, reply) for case, reply in answered if reply != alone[case.name]]
    if not differing:
        return None
    case, reply = differing[0]
    fields = [field for field, value in vars(reply).items() if value != getattr(alone[case.name], field)]
    return f'{len(differing)} differ, the first in {", ".join(fields)} of "{case.name}"'


@contextlib.contextmanager
def _threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """After an error or Ctrl-C, a plain `with` would wait for every request in the queue."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _ask(server: ScriptedServer, case: Case) -> Completion:
    """The reply, less the ids of its calls, which are new each time."""
    reply = server.record(case.request(server)).read().reply
    for problem in reply.problems:
        problem.pop("call_id", None)
    return reply


def _hang_up(server: ScriptedServer, case: Case, events: int) -> None:
    url, body = f"{server.url}/v1/chat/completions", {**case.request(server), "stream": True, "return_token_ids": True}
    try:
        with httpx.stream("POST", url, json=body, timeout=300, trust_env=False) as response:
            list(itertools.islice(filter(None, response.raise_for_status().iter_lines()), events))
    except httpx.HTTPError as error:
        raise CommandError(f"a request failed before its client hung up: {error}") from error


def _calls(reply: Completion) -> list[str]:
    return [call.name if call.name == _REFUSED else f"{call.name} {call.arguments}" for call in reply.calls.values()]
