"""Time the masks by turns on one server: in waves of equal requests, and on tools that it has never seen."""

import itertools
import math
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.gpu.script import Script
from benchmarks.gpu.server import DEFAULT, MASKS, NO_MASK, STOCK, Json, ScriptedServer
from benchmarks.gpu.workloads import BASH, WITH_PROSE, Workload
from hermes_xml.cli.bench.figures import ratio_interval
from hermes_xml.cli.client.timing import Stream
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.progress import Steps
from hermes_xml.cli.samples import generate_tools

_WARM_UP_SHARE = 0.1
"""Of a turn."""

_Rates = dict[str, float]
"""One request's tokens a second under each mask, from waves that came one straight after another."""


def time_waves(server: ScriptedServer, workload: Workload, at_once: int, steps: Steps, label: str) -> Json:
    """The mask that goes first changes each time, so that a card that warms up favours none."""
    for mask in MASKS:  # Grammars and Triton's kernels are compiled at their first use.
        body = server.request(workload.turns[WITH_PROSE], [BASH], mask)
        _send(server, {**body, "max_tokens": math.ceil(_WARM_UP_SHARE * body["max_tokens"])}, at_once)
    rates: dict[str, list[_Rates]] = {name: [] for name in workload.turns}
    for number, (name, turn) in enumerate([*workload.turns.items()] * workload.rounds):
        steps.begin(f"{label}: {at_once} at once, {name}")
        rates[name].append({mask: _time_wave(server, turn, mask, at_once) for mask in _rotated(number)})
    pooled = [each for by_turn in rates.values() for each in by_turn]
    return {"at_once": at_once, **summarise(pooled), "turns": {name: summarise(rates[name]) for name in rates}}


def time_new_tools(server: ScriptedServer, workload: Workload) -> Json:
    """For each mask: the median wait for the first token, and the longest that a neighbour waits meanwhile."""
    turn, numbers = workload.turns[WITH_PROSE], itertools.count()

    def newcomer(seed: int, mask: str) -> Json:
        """Every mask gets tools of the same shapes, under names that no cache has seen."""
        tools = generate_tools(workload.tool_count, seed)
        for tool in tools:
            tool["function"]["name"] += f"_{next(numbers)}"
        return {**server.request(turn, tools, mask), "max_tokens": 1}

    first_tokens: dict[str, list[float]] = {mask: [] for mask in MASKS}
    gaps: dict[str, list[float]] = {mask: [] for mask in MASKS}
    for number in range(2 * workload.rounds + 1):
        for mask in _rotated(number):
            first_tokens[mask].append(server.record(newcomer(number, mask)).read().arrivals[0][0])
    neighbour = server.request(turn, [BASH], NO_MASK)
    head_start = server.record(neighbour).read().arrivals[-1][0] / 4
    for number in range(workload.rounds):
        for mask in _rotated(number):
            gaps[mask].append(_longest_gap(server, neighbour, newcomer(number, mask), head_start))
    return {
        "tools": workload.tool_count,
        "first_token_ms": {mask: 1e3 * statistics.median(first_tokens[mask]) for mask in MASKS},
        "longest_gap_ms": {mask: 1e3 * max(gaps[mask]) for mask in MASKS},
    }


def _time_wave(server: ScriptedServer, turn: Script, mask: str, at_once: int) -> float:
    """Counted from the request, since a late first token makes the rest look faster."""
    streams = _send(server, server.request(turn, [BASH], mask), at_once)
    for stream in streams:
        server.require_script(stream, turn, mask)
    ends = [stream.arrivals[-1][0] for stream in streams]
    if max(stream.arrivals[0][0] for stream in streams) > min(ends):
        raise CommandError(f"vLLM did not run {at_once} requests at once; take a smaller --shape or --concurrency")
    return len(turn.tokens()) / statistics.fmean(ends)


def _send(server: ScriptedServer, body: Json, at_once: int) -> list[Stream]:
    with ThreadPoolExecutor(at_once) as pool:
        recordings = list(pool.map(server.record, [body] * at_once))
    return [recording.read() for recording in recordings]


def _longest_gap(server: ScriptedServer, neighbour: Json, newcomer: Json, head_start: float) -> float:
    """The neighbour takes turn after turn, until the newcomer has its token."""

    def arrive() -> Stream:
        time.sleep(head_start)
        return server.record(newcomer).read()

    gaps: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        arrival = pool.submit(arrive)
        while not (gaps and arrival.done()):
            times = [seconds for seconds, _ in server.record(neighbour).read().arrivals]
            gaps += [later - earlier for earlier, later in itertools.pairwise(times)]
        arrival.result()
    return max(gaps)


def _rotated(number: int) -> Sequence[str]:
    start = number % len(MASKS)
    return MASKS[start:] + MASKS[:start]


def summarise(rates: Sequence[_Rates]) -> Json:
    def ratio(mask: str, baseline: str) -> Json | None:
        return ratio_interval([each[mask] / each[baseline] for each in rates])

    return {
        "tokens_per_second": {mask: statistics.geometric_mean(each[mask] for each in rates) for mask in MASKS},
        "of_no_mask": {mask: ratio(mask, NO_MASK) for mask in MASKS if mask != NO_MASK},
        "default_of_stock": ratio(DEFAULT, STOCK),
    }
