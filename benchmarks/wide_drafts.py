"""The CPU time that one engine step spends on one request's masks, by the number of drafts, beside stock vLLM.

Known turns are replayed with a simulated drafter. A step checks the drafts, fills a mask for each and one more, and
accepts the sampled tokens. Stock has `--tool-strict-level function`, and masks nothing until the reasoning has ended.
"""

from __future__ import annotations

import argparse
import logging
import os
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from benchmarks.conversations import FILE_HELP, Reply, read_conversations
from benchmarks.replay import KINDS, tokens_and_kinds
from benchmarks.results import publish, run_script
from benchmarks.scripted import write_model
from benchmarks.versions import vllm_before
from hermes_xml.cli.arguments import positive
from hermes_xml.cli.bench.workloads import WORK_TOOLS, WORKLOADS
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.launch import CPU_ENVIRONMENT
from hermes_xml.cli.machine import describe_machine, machine_line
from hermes_xml.cli.progress import progress
from hermes_xml.cli.tables import figure, table
from hermes_xml.grammar import render_call
from hermes_xml.grammar.format.tags import THINK

if TYPE_CHECKING:
    from benchmarks.mask_engine import MaskEngine, Step

ACCEPTANCE = 0.75
"""The chance that a draft is right. With seven, a step then has 3.6 tokens. DFlash's owners report 3.1 to 3.4."""

_PARTS = {
    **{kind: (kind,) for kind in KINDS},
    "all but the reasoning": tuple(kind for kind in KINDS if kind != "reasoning"),
    "whole turns": KINDS,
}
_REASONING = """\
The user wants this done now, so let me see what I have. There are a few tools, and only some of them fit.

1. First, check what was asked for. The request names its values, so I don't need to look anything up.
2. Then pick the tool. If `write_file` is the one, the text must go in unchanged, with its quotes and indents.
3. Last, keep the answer short: one sentence is enough.

Wait, is anything missing? The units are given (minutes, degrees), and a room is named where one is needed. I could ask
before I act, but nothing here is hard to undo, and a question would only cost the user time. So I'll go ahead.
"""


class Turn(NamedTuple):
    tools: list[Json]
    reply: Reply


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help=f"turns to replay instead: {FILE_HELP}")
    parser.add_argument("--drafts", nargs="+", type=positive, default=[3, 7, 15])
    parser.add_argument("--turns", type=positive, default=100, help="how many to draw from the file; default: 100")
    parser.add_argument("--rounds", type=positive, default=3, help="a step counts with its best; default: 3")
    parser.add_argument("--async-scheduling", action="store_true", help="as then, check no drafts before the masks")
    arguments = parser.parse_args()
    if vllm_before("0.36"):
        raise CommandError("this benchmark drives the engine of vLLM 0.36")
    turns = _drawn_turns(arguments.file, arguments.turns) if arguments.file else built_in_turns()
    with tempfile.TemporaryDirectory(prefix="wide-drafts-") as folder, progress(1 + len(arguments.drafts)) as steps:
        steps.begin("Loading vLLM and the vocabulary")
        engines = _engines(Path(folder), arguments.drafts)
        widths = {}
        for width in arguments.drafts:
            steps.begin(f"{width} drafts")
            widths[width] = measure(engines, turns, width, arguments.rounds, not arguments.async_scheduling)
    result = {"machine": describe_machine(), "async": arguments.async_scheduling, "turns": len(turns), "drafts": widths}
    publish("wide-drafts", result, _report(result))


def built_in_turns() -> list[Turn]:
    """Each of the serving benchmark's answers, after some reasoning."""
    answers = (each.prose + "\n".join(render_call(*call) for call in each.calls) for each in WORKLOADS.values())
    return [Turn(WORK_TOOLS, Reply(0, f"{_REASONING}{THINK.close}\n\n{answer}", True)) for answer in answers]


def _drawn_turns(path: Path, count: int) -> list[Turn]:
    turns = [Turn(each.tools, reply) for each in read_conversations(path) if each.tools for reply in each.replies]
    if not turns:
        raise CommandError(f"{path} has no conversation with tools, and only those are masked")
    return random.Random(0).sample(turns, min(count, len(turns)))


def _engines(folder: Path, widths: Sequence[int]) -> dict[str, MaskEngine]:
    os.environ.update(CPU_ENVIRONMENT, VLLM_LOGGING_LEVEL="ERROR")
    logging.disable(logging.WARNING)
    from benchmarks.mask_engine import MaskEngine

    write_model(folder, "qwen")
    return {name: MaskEngine(folder, widths, stock=name == "stock") for name in ("ours", "stock")}


def drafted_steps(tokens: list[int], width: int, chance: random.Random) -> Iterator[Step]:
    """A wrong draft is another token of the same turn. The first step reads the prompt, and has no drafts."""
    from benchmarks.mask_engine import Step

    yield Step([], tokens[:1])
    length = 1
    while ahead := tokens[length : length + width + 1]:
        wanted = ahead + chance.choices(tokens, k=width)  # A drafter goes on past the end of the turn.
        drafts = [token if chance.random() < ACCEPTANCE else chance.choice(tokens) for token in wanted[:width]]
        right = next((at for at, draft in enumerate(drafts) if draft != wanted[at]), width)
        yield Step(drafts, ahead[: right + 1])
        length += right + 1


def measure(engines: dict[str, MaskEngine], turns: list[Turn], width: int, rounds: int, validates: bool) -> Json:
    """A step is of its first token's kind. A turn that either grammar refuses counts for neither."""
    from benchmarks.mask_engine import TokenRefusedError

    chance, refused = random.Random(0), 0
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    for tools, reply in turns:
        tokens, kinds = tokens_and_kinds(reply)
        steps = list(drafted_steps(tokens, width, chance))
        passes = defaultdict(list)
        try:
            for _ in range(rounds):  # by turns, so that the machine's changes of speed hit both alike
                for name, engine in engines.items():
                    passes[name].append([*engine.step_times(tools, reply.starts_in_reasoning, steps, width, validates)])
        except TokenRefusedError:
            refused += 1
            continue
        starts = [0, *accumulate(len(step.sampled) for step in steps[:-1])]
        for name, times in passes.items():
            for start, tries in zip(starts, zip(*times, strict=True), strict=True):
                seconds[name, kinds[start]].append(min(tries))
    return {"refused_turns": refused, "parts": dict(_parts(seconds))}


def _parts(seconds: dict[tuple[str, str], list[float]]) -> Iterator[tuple[str, Json]]:
    for part, kinds in _PARTS.items():
        ours, stock = ([each for kind in kinds for each in seconds[name, kind]] for name in ("ours", "stock"))
        if ours:
            yield part, {"steps": len(ours), "ours_us": 1e6 * fmean(ours), "stock_us": 1e6 * fmean(stock)}


def _report(result: Json) -> str:
    def cell(row: Json | None) -> str:
        if row is None:
            return "-"
        return f"{figure(row['ours_us'])} / {figure(row['stock_us'])} ({row['ours_us'] / row['stock_us']:.2f})"

    widths = result["drafts"]
    rows = [[part, *(cell(each["parts"].get(part)) for each in widths.values())] for part in _PARTS]
    refused = max(each["refused_turns"] for each in widths.values())
    return (
        f"## Masks for wide drafts\n\n{machine_line(result['machine'])} "
        f"Turns: {result['turns']}, less {refused} that a grammar refuses. "
        f"Scheduling is {'async' if result['async'] else 'not async'}.\n"
        "A cell has the CPU time of a step in µs, ours / stock, and their ratio.\n\n"
        + table(["Part of the turn", *(f"{width} drafts" for width in widths)], rows)
    )


if __name__ == "__main__":
    run_script(main)
