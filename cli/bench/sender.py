"""The benchmark's requests, and sending them in timed waves."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from hermes_xml.cli.arguments import DEFAULT_LEVEL
from hermes_xml.cli.bench.figures import Pair, Wave
from hermes_xml.cli.bench.workloads import WORK_TOOLS, WORKLOADS, Workload
from hermes_xml.cli.client.faults import count_refused, find_fault
from hermes_xml.cli.client.features import draft_counts
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.client.timing import Stream
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json, tool_name
from hermes_xml.cli.samples import conversation, generate_tools


@dataclass(frozen=True)
class Settings:
    model: str | None = None
    level: str = DEFAULT_LEVEL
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


class Sender:
    """Sends a workload in a mode: `unmasked`, `masked`, or masked and `with_drafts` or `without_drafts`."""

    def __init__(self, server: Server, settings: Settings) -> None:
        self._server, self._settings = server, settings
        served = list(server.models())
        if not served or settings.model not in (None, *served):
            raise CommandError(f"{server.url} does not serve that model; it has: {', '.join(served) or 'none'}")
        self.model = settings.model or served[0]
        self.tools = self.toolset(seed="", suffix="")

    def pair(self, workload: Workload, concurrency: int, modes: Sequence[str]) -> Pair:
        self.first_token(workload, "masked", self.tools)  # Neither mode should be the one to fill a prefix cache.
        return {mode: self._wave(workload, mode, concurrency) for mode in modes}

    def first_token(self, workload: Workload, mode: str, tools: list[Json]) -> Stream:
        return self._server.record({**self.body(workload, mode, tools), "max_tokens": 1}).read()

    def toolset(self, seed: str, suffix: str) -> list[Json]:
        """The seed decides the generated tools' shapes. A new suffix gives names that no cache has seen."""
        settings = self._settings
        others = settings.tools or generate_tools(max(settings.tool_count - len(WORK_TOOLS), 0), seed)
        taken = set(map(tool_name, WORK_TOOLS))
        tools = [*(tool for tool in others if tool_name(tool) not in taken), *WORK_TOOLS]
        return [_with(tool, name=tool_name(tool) + suffix) for tool in tools]

    def body(self, workload: Workload, mode: str, tools: list[Json]) -> Json:
        settings, masked = self._settings, mode != "unmasked"
        body = {
            "model": self.model,
            "messages": conversation(settings.prompt(workload)),
            "temperature": 0,
            "max_tokens": settings.max_tokens or workload.max_tokens,
            "chat_template_kwargs": {"enable_thinking": False},
        }
        if settings.stock:
            return {**body, "tools": [_with(tool, strict=masked) for tool in tools]}
        xargs: Json = {"hermes_xml_constrain": settings.level if masked else "off"}
        if mode == "without_drafts":
            xargs["hermes_xml_drafts"] = 0
        return {**body, "tools": tools, "vllm_xargs": xargs}

    def _wave(self, workload: Workload, mode: str, concurrency: int) -> Wave:
        body = self.body(workload, mode, self.tools)
        before = draft_counts(self._server)
        with ThreadPoolExecutor(concurrency) as pool:
            recordings = list(pool.map(self._server.record, [body] * concurrency))
        streams = [recording.read() for recording in recordings]
        counts = draft_counts(self._server).since(before)
        valid = [stream for stream in streams if _is_valid(workload, body, stream)]
        refused = [stream for stream in streams if count_refused(stream.reply)]
        return Wave(streams, len(valid), counts.drafted, counts.accepted, counts.passes, len(refused))


def _is_valid(workload: Workload, body: Json, stream: Stream) -> bool:
    fault = find_fault(body, stream.reply)
    return fault is None or (fault.kind == "prose" and not workload.calls)


def _with(tool: Json, **changes: object) -> Json:
    return {**tool, "function": {**tool["function"], **changes}}
