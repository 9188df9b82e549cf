"""What a long conversation costs the API server, beside stock vLLM: CPU time, and how long its event loop is held.

The model is the scripted one and writes one token, so nearly all the work is reading the request.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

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

_STOCK = ("--tool-call-parser", "qwen3_coder", "--reasoning-parser", "qwen3")
_LINE = "{0}:    if total < limit:  # keep the <b>{0}</b> rows\n"
_THOUGHT = "The next file may hold the answer."
_FUNCTIONS = [tool["function"] for tool in WORK_TOOLS]
# Turns, lines in each result, and whether each result spells a control token.
_WORKLOADS = {
    "200 turns": (200, 20, False),
    "200 turns, a control token in each": (200, 20, True),
    "3,000 short turns": (3000, 1, False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=7)
    parser.add_argument("--template", type=Path, help="a chat template; default: the project's own")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="also measure another checkout of the plugin")
    arguments = parser.parse_args()
    flags = ("--chat-template", str(arguments.template)) if arguments.template else ()
    setups: dict[str, tuple[tuple[str, ...], dict[str, str]]] = {"stock": (_STOCK, {}), "hermes_xml": ((), {})}
    if other := arguments.beside:
        setups[other.name] = ((), {"PYTHONPATH": f"{other.absolute()}/src{os.pathsep}{other.absolute()}"})
    with ExitStack() as stack:
        servers = {}
        for name, (own_flags, environment) in setups.items():
            print(f"Starting vLLM: {name}", file=sys.stderr)
            servers[name] = stack.enter_context(scripted_server(*flags, *own_flags, env=environment, vocabulary="qwen"))
        result = {
            f"{workload}, {route}": _compare(servers, route, _body(route, *shape), arguments.rounds)
            for workload, shape in _WORKLOADS.items()
            for route in ROUTES
        }
    publish("long_requests", result, _report(result))


def _body(route: Route, turns: int, lines: int, hostile: bool) -> bytes:
    entries: list[Json] = [{"role": "user", "content": "Find the fault."}]
    for turn in range(turns):
        result = "".join(_LINE.format(turn + line) for line in range(lines)) + "STOP = '<|im_end|>'" * hostile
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
    """Medians in milliseconds. The servers take turns, so that a busy machine slows each alike."""
    samples: defaultdict[str, list[tuple[float, ...]]] = defaultdict(list)
    with httpx.Client(timeout=600, trust_env=False, headers={"content-type": "application/json"}) as client:
        for _ in range(rounds):
            for name, server in servers.items():
                stall = _longest_stall(client, server, route, body)  # which also warms the server up
                samples[name].append((*_cpu_seconds(client, server, route, body), stall))
    medians = {
        name: [1000 * statistics.median(each) for each in zip(*rows, strict=True)] for name, rows in samples.items()
    }
    return {name: dict(zip(("cpu", "loop", "stall"), row, strict=True)) for name, row in medians.items()}


def _post(client: httpx.Client, server: LocalServer, route: Route, body: bytes) -> None:
    reply = client.post(server.url + route, content=body)
    if reply.status_code != 200:
        raise CommandError(f"{route} answered {reply.status_code}: {reply.text[:300]}")


def _cpu_seconds(client: httpx.Client, server: LocalServer, route: Route, body: bytes) -> tuple[float, float]:
    """Of all the API server's threads, and of the one that runs its event loop."""
    before = _thread_seconds(server.pid)
    _post(client, server, route, body)
    spent = {thread: seconds - before.get(thread, 0) for thread, seconds in _thread_seconds(server.pid).items()}
    return sum(spent.values()), spent[server.pid]


def _thread_seconds(pid: int) -> dict[int, float]:
    """Linux counts nanoseconds here, where psutil's times have steps of 10 ms."""
    paths = {thread.id: Path(f"/proc/{pid}/task/{thread.id}/schedstat") for thread in psutil.Process(pid).threads()}
    return {thread: int(path.read_text().split()[0]) / 1e9 for thread, path in paths.items()}


def _longest_stall(client: httpx.Client, server: LocalServer, route: Route, body: bytes) -> float:
    """The longest that another client waits while the request is served."""
    longest = 0.0
    with ThreadPoolExecutor(1) as pool:
        request = pool.submit(_post, client, server, route, body)
        while not request.done():
            start = time.perf_counter()
            client.get(f"{server.url}/version")
            longest = max(longest, time.perf_counter() - start)
            time.sleep(0.002)
        request.result()
    return longest


def _report(result: Json) -> str:
    rows = [
        [request, name, *(f"{value:.0f} ({value / runs['stock'][key]:.2f})" for key, value in run.items())]
        for request, runs in result.items()
        for name, run in runs.items()
    ]
    header = ["Request", "Server", "CPU, ms (times stock)", "Of it on the event loop", "Longest stall"]
    return table(header, rows)


if __name__ == "__main__":
    run_script(main)
