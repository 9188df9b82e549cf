"""Send the same waves of requests by turns: masked and unmasked, then with drafts from the tools and without."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence

from hermes_xml.cli.bench.figures import DRAFT_MODES, MODES, Pair, summarise, summarise_drafts, summarise_first_tokens
from hermes_xml.cli.bench.sender import Sender, Settings
from hermes_xml.cli.bench.workloads import WORKLOADS
from hermes_xml.cli.client.faults import exchange_fault
from hermes_xml.cli.client.features import has_plugin, has_tool_drafts, vllm_version
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.client.timing import Stream
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.launch import PARSER_FLAGS
from hermes_xml.cli.machine import describe_machine
from hermes_xml.cli.progress import Steps, progress

__all__ = ["Settings", "measure", "time_first_tokens"]

# The pairs of each round, by concurrency and then by workload.
_Rounds = dict[int, dict[str, list[Pair]]]


def measure(server: Server, settings: Settings) -> Json:
    sender = Sender(server, settings)
    has_drafts = not settings.stock and has_tool_drafts(server)
    comparisons = [MODES, DRAFT_MODES] if has_drafts else [MODES]
    pairs = len(comparisons) * len(settings.concurrency) * len(settings.workloads) * settings.rounds
    with progress(2 + pairs) as steps:
        steps.begin("Checking the server and warming up")
        _require_expected_parser(server, sender, settings)
        sender.pair(WORKLOADS["short"], 1, MODES)
        steps.begin("Time to the first token")
        first_token = time_first_tokens(sender, settings.rounds)
        masking = _take_turns(sender, settings, MODES, steps)
        drafting = _take_turns(sender, settings, DRAFT_MODES, steps) if has_drafts else {}
    result: Json = {
        "server": {"url": server.url, "model": sender.model, "vllm": vllm_version(server)},
        "mask": "vLLM's own, with strict tools" if settings.stock else f"hermes_xml at {settings.level}",
        "client": describe_machine(),
        "tools": len(sender.tools),
        "rounds": settings.rounds,
        "first_token_ms": first_token,
        "overall": [
            {"workload": "all", "concurrency": concurrency, **summarise(_pooled(by_workload))}
            for concurrency, by_workload in masking.items()
        ],
        "workloads": _rows(masking, summarise),
        "drafts": _rows(drafting, summarise_drafts),
    }
    if has_drafts:  # They are padded to a fixed width, and vLLM counts the padding as drafted.
        for row in (*result["overall"], *result["workloads"]):
            for mode in MODES:
                row[mode]["draft_acceptance"] = None
    return result


def _require_expected_parser(server: Server, sender: Sender, settings: Settings) -> None:
    plain = sender.body(WORKLOADS["short"], "unmasked", sender.tools)
    if fault := exchange_fault(server.chat({**plain, "max_tokens": 1})):
        raise CommandError(f"{server.url} does not take the benchmark's request: {fault.detail}")
    plugin = has_plugin(server, sender.model)
    if plugin and settings.stock:
        raise CommandError("this server runs the hermes_xml parser, so leave --stock out")
    if not plugin and not settings.stock:
        raise CommandError(
            f"this server does not run the hermes_xml parser: start it with {' '.join(PARSER_FLAGS)}, "
            "or pass --stock to measure vLLM's own grammar"
        )


def time_first_tokens(sender: Sender, rounds: int) -> Json:
    """In a round both modes get new tools of the same shapes, under names of their own, and then those again."""
    pairs: dict[str, list[dict[str, Stream]]] = {sight: [{} for _ in range(rounds)] for sight in ("new", "repeated")}
    for number in range(rounds):
        seed = secrets.token_hex(3)
        for mode in MODES[::-1] if number % 2 else MODES:
            tools = sender.toolset(seed, suffix=f"_{secrets.randbelow(10**6):06}")
            for by_round in pairs.values():
                by_round[number][mode] = sender.first_token(WORKLOADS["short"], mode, tools)
    return {sight: summarise_first_tokens(by_round) for sight, by_round in pairs.items()}


def _take_turns(sender: Sender, settings: Settings, modes: Sequence[str], steps: Steps) -> _Rounds:
    """The mode that goes first changes from one pair to the next, so that a drift in speed favours neither."""
    rounds: _Rounds = {concurrency: defaultdict(list) for concurrency in settings.concurrency}
    for concurrency, by_workload in rounds.items():
        for number in range(settings.rounds):
            for place, name in enumerate(settings.workloads):
                steps.begin(f"{' and '.join(modes)}: {name}, {concurrency} at a time, round {number + 1}")
                order = modes[::-1] if (number + place) % 2 else modes
                by_workload[name].append(sender.pair(WORKLOADS[name], concurrency, order))
    return rounds


def _rows(rounds: _Rounds, summary: Callable[[Sequence[Pair]], Json]) -> list[Json]:
    return [
        {"workload": name, "concurrency": concurrency, **summary(pairs)}
        for concurrency, by_workload in rounds.items()
        for name, pairs in by_workload.items()
    ]


def _pooled(by_workload: dict[str, list[Pair]]) -> list[Pair]:
    return [pair for pairs in by_workload.values() for pair in pairs]
