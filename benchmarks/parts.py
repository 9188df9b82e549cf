"""Build, compile, mask and parse, each alone, beside stock vLLM and llguidance on Qwen's 248k vocabulary."""

from __future__ import annotations

import argparse
import json
import logging
import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.corpus import read_cases
from benchmarks.isolated import isolated, peak_megabytes
from benchmarks.results import publish, run_script
from hermes_xml.cli.arguments import positive
from hermes_xml.cli.bench.figures import percentile
from hermes_xml.cli.json_types import Json, chat_tool
from hermes_xml.cli.launch import CPU_ENVIRONMENT
from hermes_xml.cli.machine import describe_machine, machine_line
from hermes_xml.cli.progress import progress
from hermes_xml.cli.samples import WRITE_FILE, generate_code, generate_tools
from hermes_xml.cli.tables import figure, table
from hermes_xml.cli.terminal import one_line
from hermes_xml.grammar import render_call

if TYPE_CHECKING:
    from benchmarks.peers import Peer, VllmPeer

_BOUNDED = "280 characters at most"
_BOUNDED_TOOL = chat_tool(
    {"name": "write_file"},
    {"type": "object", "properties": {"path": {"type": "string"}, "content": {"type": "string", "maxLength": 280}}},
)
# A pass over a value stops after this long, and its row says how far it came.
_PASS_SECONDS = 3

_MASK_COLUMNS = {"mask_mean_us": "Mask mean, µs", "mask_p99_us": "p99", "mask_worst_us": "Worst"}
_TOOLSET_COLUMNS = {
    "build_ms": "Build, ms",
    "rebuild_ms": "Again, ms",
    "compile_ms": "Compile, ms",
    "peak_mb": "Peak, MB",
    "kept_mb": "Kept, MB",
    **_MASK_COLUMNS,
}
_VALUE_COLUMNS = {**_MASK_COLUMNS, "parse_us": "Streaming parse, µs a token"}
_COMPARED = ("compile_ms", "mask_mean_us", "parse_us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="toolsets to measure too")
    parser.add_argument("--tools", nargs="*", type=positive, default=[1, 21, 100, 500], help="generated toolsets")
    parser.add_argument("--values", nargs="*", type=int, default=[100, 10_000, 1_000_000], help="sizes in bytes")
    parser.add_argument("--limit", type=positive, default=60, help="seconds for a row; default: 60")
    arguments = parser.parse_args()
    toolsets = {str(count): generate_tools(count - 1) for count in arguments.tools}
    toolsets |= {case.name: case.tools for path in arguments.files for case in read_cases(path)}
    values = {f"{size:,} B": (WRITE_FILE, generate_code(size)) for size in arguments.values}
    values[_BOUNDED] = (_BOUNDED_TOOL, "The parcel left the depot at noon and is due on Friday. " * 4)

    result: Json = {"machine": describe_machine(), "toolsets": {}, "values": {}}
    with progress(1 + len(toolsets) + len(values)) as steps:
        steps.begin("Loading vLLM and the vocabulary")
        peers = _warm_peers()

        def rows(measurement: Callable[..., Iterator[Json]], *inputs: Any) -> Json:
            return {peer.name: isolated(partial(measurement, peer, *inputs), arguments.limit) for peer in peers}

        for name, tools in toolsets.items():
            steps.begin(f"Toolset: {name}")
            others = [tool for tool in tools if tool["function"]["name"] != "write_file"]
            result["toolsets"][name] = rows(_measure_toolset, [*others, WRITE_FILE])
        for name, (tool, content) in values.items():
            steps.begin(f"Value: {name}")
            result["values"][name] = rows(_measure_value, tool, _pieces(content), content)
    sections = [
        f"## Parts\n\n{machine_line(result['machine'])} A figure in brackets is the ratio to stock.",
        _table("Tools", result["toolsets"], _TOOLSET_COLUMNS),
        _table("Value", result["values"], _VALUE_COLUMNS),
    ]
    publish("parts", result, "\n\n".join(sections))


def _warm_peers() -> list[Peer]:
    """Pay for imports and first calls before any process is forked."""
    os.environ.update(CPU_ENVIRONMENT, VLLM_LOGGING_LEVEL="ERROR")
    logging.disable(logging.WARNING)
    from benchmarks.peers import LlguidancePeer, VllmPeer

    peers: list[Peer] = [VllmPeer(None), VllmPeer("form"), VllmPeer("types"), VllmPeer("schema"), LlguidancePeer()]
    for peer in peers:
        peer.compile(peer.build(peer.request(generate_tools(1, "warm"))))
    return peers


def _pieces(content: str) -> list[tuple[int, str]]:
    from benchmarks.chat_route import pieces_of
    from benchmarks.engines import tokenizer

    return pieces_of(tokenizer(), render_call("write_file", {"path": "rows.py", "content": content}))


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), 1e3 * (time.process_time() - started)


def _measure_toolset(peer: Peer, tools: list[Json]) -> Iterator[Json]:
    peer.compile(peer.build(peer.request(generate_tools(1, "fork"))))  # A new process first faults its pages in.
    before = peak_megabytes()
    grammar, build_ms = _timed(partial(peer.build, peer.request(tools)))
    rebuild_ms = min(_timed(partial(peer.build, peer.request(tools)))[1] for _ in range(3))
    yield {"build_ms": build_ms, "rebuild_ms": rebuild_ms}
    compiled, compile_ms = _timed(partial(peer.compile, grammar))
    kept = peer.kept_bytes(compiled)
    yield {"compile_ms": compile_ms, "peak_mb": peak_megabytes() - before, "kept_mb": kept and kept / 2**20}
    yield _mask_figures(peer, compiled, _pieces(generate_code(1000)))


def _measure_value(peer: Peer, tool: Json, pieces: list[tuple[int, str]], content: str) -> Iterator[Json]:
    from benchmarks.peers import VllmPeer

    grammar = peer.build(peer.request([tool]))
    yield _mask_figures(peer, peer.compile(grammar), pieces)
    if isinstance(peer, VllmPeer):
        yield min((_parse_figures(peer, tool, pieces, content) for _ in range(2)), key=lambda row: row["parse_us"])


def _mask_figures(peer: Peer, compiled: Any, pieces: list[tuple[int, str]]) -> Json:
    """Each step counts with the better of two passes, which drops what the machine's other work adds."""

    def one_pass() -> Iterator[float]:
        step, deadline = peer.stepper(compiled), time.perf_counter() + _PASS_SECONDS
        for token, text in pieces:
            started = time.perf_counter()
            if not step(token):
                raise ValueError(f"the grammar refuses {text!r}")
            yield 1e6 * (time.perf_counter() - started)
            if started > deadline:
                break

    times = list(map(min, list(one_pass()), list(one_pass())))
    return {
        "mask_mean_us": statistics.fmean(times),
        "mask_p99_us": percentile(times, 0.99),
        "mask_worst_us": max(times),
        "mask_share": len(times) / len(pieces),
    }


def _parse_figures(peer: VllmPeer, tool: Json, pieces: list[tuple[int, str]], content: str) -> Json:
    request, fragments, count = peer.build(peer.request([tool])), [], 0
    started, deadline = time.process_time(), time.perf_counter() + 2 * _PASS_SECONDS
    for delta in peer.route.deltas(request, pieces):
        fragments += [call.function.arguments or "" for call in (delta and delta.tool_calls) or [] if call.function]
        count += 1
        if time.perf_counter() > deadline:
            break
    seconds, whole = time.process_time() - started, count > len(pieces)
    if whole and json.loads("".join(fragments))["content"].strip() != content.strip():
        raise ValueError("the parser returned another value")
    return {"parse_us": 1e6 * seconds / count, "parse_share": count / (len(pieces) + 1)}


def _table(subject: str, groups: Json, columns: dict[str, str]) -> str:
    def cell(row: Json, stock: Json, key: str) -> str:
        both_measured = row.get(key) and stock.get(key)
        if key in _COMPARED and row is not stock and both_measured:
            return f"{figure(row[key])} ({figure(row[key] / stock[key])})"
        return figure(row.get(key))

    def note(row: Json) -> str:
        shares = {part: row.get(f"{part}_share", 1) for part in ("mask", "parse")}
        notes = [f"{part}: first {share:.1%}" for part, share in shares.items() if share < 1]
        return "; ".join([*notes, one_line(row["stopped"], 80)] if "stopped" in row else notes)

    rows = [
        [name, peer, *(cell(row, group["stock"], key) for key in columns), note(row)]
        for name, group in groups.items()
        for peer, row in group.items()
    ]
    return table([subject, "Grammar", *columns.values(), "Note"], rows)


if __name__ == "__main__":
    run_script(main)
