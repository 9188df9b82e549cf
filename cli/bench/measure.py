"""Send the same waves of requests masked and unmasked, by turns."""

import contextlib
import json
import re
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from hermes_xml.cli.bench.figures import MODES, Pair, Wave, first_token_ms, summarise
from hermes_xml.cli.bench.workloads import WORK_TOOLS, WORKLOADS, Workload
from hermes_xml.cli.client.faults import exchange_fault, find_fault
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.client.timing import Stream
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.launch import PARSER_FLAGS
from hermes_xml.cli.machine import describe_machine
from hermes_xml.cli.probe.health import has_plugin
from hermes_xml.cli.progress import progress
from hermes_xml.cli.samples.generated import generate_tools
from hermes_xml.cli.samples.home import conversation

_DRAFT_COUNTER = re.compile(r"^vllm:spec_decode_num_(draft|accepted)_tokens_total\{.*\} (\S+)$", re.MULTILINE)


@dataclass(frozen=True)
class Settings:
    model: str | None = None
    level: str = "types"
    stock: bool = False
    """The server runs vLLM's own parser, which masks a request if its tools are `strict`."""
    workloads: Sequence[str] = tuple(WORKLOADS)
    concurrency: Sequence[int] = (1, 8, 32)
    rounds: int = 5
    tool_count: int = 21
    tools: Sequence[Json] = field(default_factory=list)
    """Offered beside the workloads' own tools, in place of generated ones."""
    max_tokens: int | None = None
    prompt: Callable[[Workload], str] = lambda workload: workload.prompt


def measure(server: Server, settings: Settings) -> Json:
    run = _Run(server, settings)
    rows, overall = [], []
    cells = len(settings.concurrency) * len(settings.workloads)
    with progress(2 + cells * settings.rounds) as steps:
        steps.begin("Checking the server and warming up")
        run.prepare()
        steps.begin("Time to the first token")
        first_token = run.first_tokens()
        for concurrency in settings.concurrency:
            pairs: dict[str, list[Pair]] = {name: [] for name in settings.workloads}
            for number in range(settings.rounds):
                for place, name in enumerate(pairs):
                    steps.begin(f"{name}, {concurrency} at a time, round {number + 1}")
                    pairs[name].append(run.pair(WORKLOADS[name], concurrency, flipped=(number + place) % 2 == 1))
            rows += [{"workload": name, "concurrency": concurrency, **summarise(pairs[name])} for name in pairs]
            pooled = [pair for some in pairs.values() for pair in some]
            overall.append({"workload": "all", "concurrency": concurrency, **summarise(pooled)})
    return {
        "server": {"url": server.url, "model": run.model, "vllm": _vllm_version(server)},
        "mask": "vLLM's own, with strict tools" if settings.stock else f"hermes_xml at {settings.level}",
        "client": describe_machine(),
        "tools": len(run.tools),
        "rounds": settings.rounds,
        "first_token_ms": first_token,
        "overall": overall,
        "workloads": rows,
    }


class _Run:
    def __init__(self, server: Server, settings: Settings) -> None:
        self._server, self._settings = server, settings
        served = list(server.models())
        if not served or settings.model not in (None, *served):
            raise CommandError(f"{server.url} does not serve that model; it has: {', '.join(served) or 'none'}")
        self.model = settings.model or served[0]
        self.tools = self._toolset(salt="")

    def prepare(self) -> None:
        plain = self._body(WORKLOADS["short"], "unmasked", self.tools)
        if fault := exchange_fault(self._server.chat({**plain, "max_tokens": 1})):
            raise CommandError(f"{self._server.url} does not take the benchmark's request: {fault.detail}")
        plugin = has_plugin(self._server, {"model": self.model})
        if plugin and self._settings.stock:
            raise CommandError("this server runs the hermes_xml parser, so leave --stock out")
        if not plugin and not self._settings.stock:
            raise CommandError(
                f"this server does not run the hermes_xml parser: start it with {' '.join(PARSER_FLAGS)}, "
                "or pass --stock to measure vLLM's own grammar"
            )
        self.pair(WORKLOADS["short"], 1, flipped=False)

    def first_tokens(self) -> Json:
        """Each mode sees toolsets of its own for the first time, then each once more."""
        streams: dict[tuple[str, str], list[Stream]] = {}
        for _ in range(self._settings.rounds):
            for mode in MODES:
                tools = self._toolset(salt=secrets.token_hex(3))
                for sight in ("new", "repeated"):
                    streams.setdefault((sight, mode), []).append(self._first_token(WORKLOADS["short"], mode, tools))
        return {sight: {mode: first_token_ms(streams[sight, mode]) for mode in MODES} for sight in ("new", "repeated")}

    def pair(self, workload: Workload, concurrency: int, flipped: bool) -> Pair:
        self._first_token(workload, "masked", self.tools)  # Neither mode should be the one to fill a prefix cache.
        return {mode: self._wave(workload, mode, concurrency) for mode in (MODES[::-1] if flipped else MODES)}

    def _wave(self, workload: Workload, mode: str, concurrency: int) -> Wave:
        body = self._body(workload, mode, self.tools)
        before = _draft_counts(self._server)
        with ThreadPoolExecutor(concurrency) as pool:
            recordings = list(pool.map(self._server.record, [body] * concurrency))
        streams = [recording.read() for recording in recordings]
        after = _draft_counts(self._server)
        faults = [find_fault(body, stream.reply) for stream in streams]
        valid = sum(fault is None or (fault.kind == "prose" and not workload.calls) for fault in faults)
        return Wave(streams, valid, after[0] - before[0], after[1] - before[1])

    def _first_token(self, workload: Workload, mode: str, tools: list[Json]) -> Stream:
        return self._server.record({**self._body(workload, mode, tools), "max_tokens": 1}).read()

    def _toolset(self, salt: str) -> list[Json]:
        """With a salt, tools that no cache has seen."""
        settings = self._settings
        others = settings.tools or generate_tools(max(settings.tool_count - len(WORK_TOOLS), 0), salt)
        taken = {tool["function"]["name"] for tool in WORK_TOOLS}
        tools = [*(tool for tool in others if tool["function"]["name"] not in taken), *WORK_TOOLS]
        return [_with(tool, name=tool["function"]["name"] + salt) for tool in tools]

    def _body(self, workload: Workload, mode: str, tools: list[Json]) -> Json:
        settings, masked = self._settings, mode == "masked"
        body = {
            "model": self.model,
            "messages": conversation(settings.prompt(workload)),
            "temperature": 0,
            "max_tokens": settings.max_tokens or workload.max_tokens,
            "chat_template_kwargs": {"enable_thinking": False},
        }
        if settings.stock:
            return {**body, "tools": [_with(tool, strict=masked) for tool in tools]}
        return {**body, "tools": tools, "vllm_xargs": {"hermes_xml_constrain": settings.level if masked else "off"}}


def _with(tool: Json, **changes: object) -> Json:
    return {**tool, "function": {**tool["function"], **changes}}


def _draft_counts(server: Server) -> tuple[float, float]:
    """The tokens drafted and accepted so far, for all of the server's clients."""
    counters = _DRAFT_COUNTER.findall(server.page("/metrics") or "")
    drafted, accepted = (sum(float(n) for name, n in counters if name == kind) for kind in ("draft", "accepted"))
    return drafted, accepted


def _vllm_version(server: Server) -> str:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return str(json.loads(server.page("/version") or "")["version"])
    return "unknown"
