"""Tokens for each forward pass with vLLM's `suffix` drafts, alone and with our corrections, on Qwen's vocabulary.

Known replies are replayed: a draft counts if it is the token that the reply really has there. No model runs.
"""

import argparse
import inspect
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from pydoc_data.topics import topics

from benchmarks import bfcl, conversations, corpus
from benchmarks.conversations import Conversation, Reply, read_conversations, read_rows
from benchmarks.replay import DRAFTS, KINDS, Tally
from benchmarks.results import publish, run_script
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.progress import progress
from hermes_xml.cli.samples import WRITE_FILE
from hermes_xml.cli.tables import figure, table
from hermes_xml.grammar import ToolError, read_tools, render_call

Rows = dict[str, Sequence[str]]
"""The title of each row of the table, and the kinds of text that it counts."""
Workload = tuple[Rows, list[Conversation]]

_BY_KIND: Rows = {
    "Reasoning": ["reasoning"],
    "Prose": ["prose"],
    "Calls": ["markup", "values"],
    "Calls: markup": ["markup"],
    "Calls: values": ["values"],
    "All": KINDS,
}
_SERVERS = ("fresh", "warm")
_FILE_HELP = f"in place of the Leaderboard: conversations, as {conversations.FILE_HELP}; or {corpus.FILE_HELP}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help=_FILE_HELP)
    parser.add_argument("--acceptance", type=float, default=0.8, help="assumed for each MTP draft; default: 0.8")
    arguments = parser.parse_args()
    if not 0 <= arguments.acceptance <= 1:
        parser.error("--acceptance must be from 0 to 1")
    result = {}
    for workload in [_from_file(arguments.file)] if arguments.file else _standard_workloads():
        result.update(_measure(*workload, arguments.acceptance))
    credit = "" if arguments.file else f"\n\n{bfcl.CREDIT}"
    heading = f"## Tokens a pass, with {DRAFTS} drafts"
    publish("drafts", result, f"{heading}\n\n{_table(result, arguments.acceptance)}{credit}")


def _from_file(path: Path) -> Workload:
    _, first = next(read_rows(path), ("", {}))
    if "calls" not in first:
        return _BY_KIND, read_conversations(path)
    try:
        calls = [
            _one_turn([], case.tools, render_call(call["name"], call["arguments"]))
            for case in corpus.read_cases(path)
            if _are_served(case.tools)
            for call in case.calls
        ]
    except (AttributeError, KeyError, TypeError) as error:
        raise CommandError(f"{path}: expected {corpus.FILE_HELP} ({error!r})") from error
    if not calls:
        raise CommandError(f"{path} has no call to a tool that can be served")
    return {"Calls": KINDS}, calls


def _standard_workloads() -> Iterator[Workload]:
    yield {"Calls to experts' tools": KINDS}, _leaderboard(bfcl.WRITTEN_BY_EXPERTS)
    yield {"Calls to users' tools": KINDS}, _leaderboard(bfcl.SENT_BY_USERS)
    source = inspect.getsource(textwrap)
    write = render_call("write_file", {"path": "textwrap.py", "content": source})
    yield {"A new file": KINDS}, _after("Write a module that wraps text.", write)
    yield {"A file rewritten": KINDS}, _after(f"Rename `size` to `width`.\n{source.replace('width', 'size')}", write)
    yield {"Prose": KINDS}, _after("How does Python resolve names?", topics["execmodel"])


def _leaderboard(categories: tuple[str, ...]) -> list[Conversation]:
    return [
        _one_turn(task.messages, task.tools, "\n".join(render_call(each.name, each.arguments) for each in answers))
        for task in bfcl.read_tasks(categories)
        if (answers := task.valid_answers)
    ]


def _after(question: str, text: str) -> list[Conversation]:
    return [_one_turn([{"role": "user", "content": question}], [WRITE_FILE], text)]


def _one_turn(messages: list[Json], tools: list[Json], text: str) -> Conversation:
    return Conversation("a case", "", tools, messages, [Reply(len(messages), text, starts_in_reasoning=False)])


def _are_served(tools: list[Json]) -> bool:
    try:
        read_tools(tools)
    except ToolError:
        return False
    return True


def _measure(rows: Rows, served: list[Conversation], acceptance: float) -> dict[str, Json]:
    tally = Tally(acceptance)
    with progress() as steps:
        for number, conversation in enumerate(served):
            if number % max(1, len(served) // 4) == 0:
                steps.begin(f"{list(rows)[-1]}: {number + 1:,} of {len(served):,}")
            tally.serve(conversation)
    return {title: _figures(tally, kinds) for title, kinds in rows.items() if any(map(tally.tokens.get, kinds))}


def _figures(tally: Tally, kinds: Sequence[str]) -> Json:
    tokens = sum(tally.tokens[kind] for kind in kinds)
    passes = {run: sum(by_kind[kind] for kind in kinds) for run, by_kind in tally.passes.items()}
    figures: Json = {"replies": tally.replies, "tokens": tokens}
    for server in _SERVERS:
        alone, corrected = tokens / passes[server, False], tokens / passes[server, True]
        figures[server] = {"suffix": alone, "hermes_xml": corrected, "ratio": corrected / alone}
    figures["gain_over_mtp"] = passes["mtp", False] / passes["mtp", True]
    figures["step_us"] = max(0, 1e6 * tally.added_seconds / passes["mtp", True]) if kinds == KINDS else None
    return figures


def _table(result: dict[str, Json], acceptance: float) -> str:
    header = [
        *("Text", "Tokens"),
        *(title for server in _SERVERS for title in (f"{server.title()}: `suffix`", "Ours", "Ratio")),
        *(f"Over MTP at {acceptance:g}", "CPU, µs a pass"),
    ]
    rows = [
        [
            *(title, f"{row['tokens']:,}"),
            *(cell for server in _SERVERS for cell in _cells(**row[server])),
            *(figure(row["gain_over_mtp"]), figure(row["step_us"])),
        ]
        for title, row in result.items()
    ]
    return table(header, rows)


def _cells(suffix: float, hermes_xml: float, ratio: float) -> list[str]:
    return [figure(suffix), figure(hermes_xml), f"{ratio:.3f}"]


if __name__ == "__main__":
    run_script(main)
