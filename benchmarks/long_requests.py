"""The CPU time that a long conversation costs the API server, and its event loop, beside stock vLLM.

The model is the scripted one and writes one token, so nearly all the work is reading the request.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import httpx
import psutil

from benchmarks.results import publish, run_script
from benchmarks.scripted import MODEL, scripted_server
from hermes_xml.cli.arguments import positive
from hermes_xml.cli.bench.workloads import WORK_TOOLS
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.launch import LocalServer
from hermes_xml.cli.tables import table
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES, ROUTES, Json, Route

_PARSERS = {"stock": ("--tool-call-parser", "qwen3_coder", "--reasoning-parser", "qwen3"), "hermes_xml": ()}
_LINE = "{0}:    if total < limit:  # keep the <b>{0}</b> rows\n"
_THOUGHT = "The next file may hold the answer."
_FUNCTIONS = [tool["function"] for tool in WORK_TOOLS]


class Workload(NamedTuple):
    turns: int
    lines: int
    """In each result."""
    spells_token: bool = False
    """Each result spells a control token."""


class Cost(NamedTuple):
    """Milliseconds of CPU time."""

    total: float
    loop: float


_WORKLOADS = {
    "200 turns": Workload(200, 20),
    "200 turns, each escaped": Workload(200, 20, spells_token=True),
    "2,000 short turns": Workload(2000, 1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=30, help="at 200 turns; a longer request gets fewer")
    parser.add_argument("--template", type=Path, help="a chat template; default: the project's own")
    arguments = parser.parse_args()
    template = ("--chat-template", str(arguments.template)) if arguments.template else ()
    with ExitStack() as stack:
        servers = {}
        for name, parsers in _PARSERS.items():
            print(f"Starting vLLM: {name}", file=sys.stderr)
            servers[name] = stack.enter_context(scripted_server(*template, *parsers, vocabulary="qwen"))
        result = {}
        for name, workload in _WORKLOADS.items():
            rounds = max(arguments.rounds * 200 // workload.turns, 5)
            for route in ROUTES:
                print(f"Measuring {name} on {route}", file=sys.stderr)
                result[f"{name}, {route}"] = _compare(servers, route, long_body(route, *workload), rounds)
    publish("long_requests", result, _report(result))


def long_body(route: Route, turns: int, lines: int, spells_token: bool) -> bytes:
    entries: list[Json] = [{"role": "user", "content": "Find the fault."}]
    for turn in range(turns):
        result = "".join(_LINE.format(turn + line) for line in range(lines)) + "STOP = '<|im_end|>'" * spells_token
        entries += _turn(route, f"call_{turn}", {"path": f"src/{turn}.py"}, result)
    if route == RESPONSES:
        tools = [{"type": "function", **function} for function in _FUNCTIONS]
        return json.dumps({"model": MODEL, "input": entries, "tools": tools, "max_output_tokens": 1}).encode()
    tools = [{"name": function["name"], "input_schema": function["parameters"]} for function in _FUNCTIONS]
    body = {"model": MODEL, "messages": entries, "tools": tools if route == MESSAGES else WORK_TOOLS, "max_tokens": 1}
    return json.dumps(body).encode()


def _turn(route: Route, call_id: str, arguments: Json, result: str) -> list[Json]:
    function = {"name": "read_file", "arguments": json.dumps(arguments)}
    if route == CHAT:
        call = {"id": call_id, "type": "function", "function": function}
        return [
            {"role": "assistant", "reasoning": _THOUGHT, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]
    if route == RESPONSES:
        return [
            {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": _THOUGHT}]},
            {"type": "function_call", "call_id": call_id, **function},
            {"type": "function_call_output", "call_id": call_id, "output": result},
        ]
    use = {"type": "tool_use", "id": call_id, "name": "read_file", "input": arguments}
    return [
        {"role": "assistant", "content": [{"type": "thinking", "thinking": _THOUGHT}, use]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}]},
    ]


def _compare(servers: dict[str, LocalServer], route: Route, body: bytes, rounds: int) -> Json:
    """Each server's mean cost. They get a request at the same moment, so that a busy machine slows each alike."""
    client = httpx.Client(timeout=600, trust_env=False, headers={"content-type": "application/json"})
    with client, ThreadPoolExecutor(len(servers)) as pool:
        measure = partial(_cost, client, route, body)
        _warm_up, *samples = (list(pool.map(measure, servers.values())) for _ in range(rounds + 1))
    return {
        name: {"total": fmean(cost.total for cost in costs), "loop": fmean(cost.loop for cost in costs)}
        for name, *costs in zip(servers, *samples, strict=True)
    }


def _cost(client: httpx.Client, route: Route, body: bytes, server: LocalServer) -> Cost:
    before = _thread_milliseconds(server.pid)
    reply = client.post(server.url + route, content=body)
    if reply.status_code != 200:
        raise CommandError(f"{route} answered {reply.status_code}: {reply.text[:300]}")
    spent = {thread: now - before.get(thread, 0) for thread, now in _thread_milliseconds(server.pid).items()}
    return Cost(total=sum(spent.values()), loop=spent[server.pid])


def _thread_milliseconds(pid: int) -> dict[int, float]:
    """Linux counts nanoseconds here, where psutil's times have steps of 10 ms."""
    paths = {thread.id: Path(f"/proc/{pid}/task/{thread.id}/schedstat") for thread in psutil.Process(pid).threads()}
    return {thread: int(path.read_text().split()[0]) / 1e6 for thread, path in paths.items()}


def _report(result: Json) -> str:
    rows = []
    for request, costs in result.items():
        stock, ours = costs["stock"], costs["hermes_xml"]
        cells = (cell for key in Cost._fields for cell in (f"{stock[key]:.0f}", f"{ours[key] / stock[key]:.2f}"))
        rows.append([request, *cells])
    return table(["Request", "Stock, ms", "Ours, times stock", "Stock's event loop, ms", "Ours, times stock"], rows)


if __name__ == "__main__":
    run_script(main)
