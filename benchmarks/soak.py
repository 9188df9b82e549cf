"""A soak of this environment's vLLM on loopback, with a scripted model and three drafts.

The drafts come from the tools where vLLM can take them, and else from the script, as if from a head.
The exit code is 1 if a reply is wrong, the server fails, or its memory does not level off.
"""

import argparse
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import psutil

from benchmarks.results import publish, run_script
from benchmarks.scripted import THREE_DRAFTS, script, scripted_server
from benchmarks.soak_traffic import MIX, SoakServer, chat_body, send
from benchmarks.versions import can_draft_from_tools
from hermes_xml.cli.arguments import positive
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.launch import TOOL_DRAFTS
from hermes_xml.cli.machine import describe_machine, machine_line
from hermes_xml.cli.progress import progress
from hermes_xml.cli.samples import WRITE_FILE, generate_code, generate_tools
from hermes_xml.cli.tables import figure, table
from hermes_xml.cli.terminal import one_line
from hermes_xml.grammar import render_call
from hermes_xml.grammar.format.turn import DEFAULT_LEVEL

_DRAFTS = {"tools": TOOL_DRAFTS, "head": THREE_DRAFTS}
_PACE = 400
_SAMPLES = 10
# vLLM's own grammar cache is bounded at 512 MB, which a short soak would not reach.
_ENVIRONMENT = {"VLLM_XGRAMMAR_CACHE_MB": "128"}
_LATE_GROWTH_LIMIT = 0.03
_LARGE_TOOLSET = 500


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=positive, default=2000)
    parser.add_argument("--concurrency", type=positive, default=32)
    parser.add_argument("--vocabulary", choices=("qwen", "small"), default="qwen")
    parser.add_argument("--drafts", choices=_DRAFTS, default="tools" if can_draft_from_tools() else "head")
    arguments = parser.parse_args()
    machine = describe_machine()
    version = machine["versions"].get("vllm")
    print(f"Starting vLLM {version}", file=sys.stderr)
    flags = _DRAFTS[arguments.drafts]
    with scripted_server(*flags, env=_ENVIRONMENT, vocabulary=arguments.vocabulary, pace=_PACE) as local:
        server = SoakServer(local.url, timeout=120)
        result = _soak(server, local.pid, arguments.requests, arguments.concurrency)
        for fault in result["faults"][:10]:
            print(one_line(fault, 300), file=sys.stderr)
        result["longest_gap_ms"] = _longest_gaps(server)
        result["tracebacks"] = local.log_path.read_text(errors="replace").count("Traceback (most recent call last)")
    memory = result["memory_mb"]
    halfway = memory[len(memory) // 2]
    levels_off = memory[-1] - halfway <= _LATE_GROWTH_LIMIT * halfway
    header = ["vLLM", "Drafts from", "Requests", "Seconds", "Wrong replies", "Tracebacks", "MB: start, halfway, end"]
    row = [
        *(version, arguments.drafts, arguments.requests),
        *(figure(result["seconds"]), len(result["faults"]), result["tracebacks"]),
        " / ".join(map(figure, (memory[0], halfway, memory[-1]))) + ("" if levels_off else " (still growing)"),
        " / ".join(map(figure, result["longest_gap_ms"].values())),
    ]
    gaps = f"Longest gap, ms: {', '.join(result['longest_gap_ms'])}"
    markdown = f"## Soak\n\n{machine_line(machine)}\n\n{table([*header, gaps], [row])}"
    publish(f"soak-{version}", {"machine": machine, "drafts": arguments.drafts, **result}, markdown)
    return int(bool(result["faults"] or result["tracebacks"] or not levels_off))


def _soak(server: SoakServer, pid: int, count: int, concurrency: int) -> Json:
    deck = list(Counter(MIX).elements())
    random.Random(0).shuffle(deck)
    kinds = [deck[number % len(deck)] for number in range(count)]

    def attempt(number: int) -> str | None:
        try:
            fault = send(server, kinds[number], number)
        except ConnectionError as error:
            fault = repr(error)
        return fault and f"request {number} ({kinds[number]}): {fault}"

    faults, memory, started = [], [_megabytes(pid)], time.monotonic()
    stride = max(1, count // _SAMPLES)
    with progress(count // stride) as steps:
        pool = ThreadPoolExecutor(concurrency)
        try:
            for done, fault in enumerate(pool.map(attempt, range(count)), 1):
                faults += [fault] if fault else []
                if done % stride == 0:
                    memory.append(_megabytes(pid))
                    steps.begin(f"{done} requests, {len(faults)} wrong, {memory[-1]:.0f} MB")
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    return {"kinds": Counter(kinds), "seconds": time.monotonic() - started, "faults": faults, "memory_mb": memory}


def _megabytes(pid: int) -> float:
    root = psutil.Process(pid)
    return float(sum(process.memory_info().rss for process in (root, *root.children(recursive=True))) / 2**20)


def _longest_gaps(server: SoakServer) -> dict[str, float]:
    """The longest silence in two masked streams: alone, and while a new large toolset comes in.

    Unmasked, that toolset shows vLLM's own share of the silence: it reads, renders and tokenizes the same tools.
    """

    def large(level: str) -> Callable[[], object]:
        body = chat_body("", generate_tools(_LARGE_TOOLSET, seed=level), level, max_tokens=1)
        return lambda: server.record(body).read()

    return {
        "alone": _longest_gap(server, lambda: time.sleep(2)),
        f"beside {_LARGE_TOOLSET} new tools unmasked": _longest_gap(server, large("off")),
        "masked": _longest_gap(server, large(DEFAULT_LEVEL)),
    }


def _longest_gap(server: SoakServer, disturbance: Callable[[], object]) -> float:
    call = render_call("write_file", {"path": "rows.py", "content": generate_code(400_000)})
    body = chat_body(script(call), [WRITE_FILE], max_tokens=400_000)
    arrivals: list[list[float]] = [[], []]
    with server.listening(body, arrivals[0]), server.listening(body, arrivals[1]):
        started = time.monotonic()
        disturbance()
        time.sleep(0.1)
        ended = time.monotonic()
    spans = ([started, *(moment for moment in times if started < moment < ended), ended] for times in arrivals)
    return 1e3 * max(later - earlier for span in spans for earlier, later in pairwise(span))


if __name__ == "__main__":
    run_script(main)
