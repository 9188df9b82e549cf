"""Tokens for each forward pass, when known outputs are replayed through the draft predictor on Qwen's vocabulary.

A draft counts if it is the token that the output really has there. No model runs.
"""

import argparse
import inspect
import textwrap
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from pydoc_data.topics import topics

import xgrammar

from benchmarks import bfcl
from benchmarks.corpus import FILE_HELP, read_cases
from benchmarks.engines import encode, tokenizer
from benchmarks.replay import DRAFTS, LookupAlone, count_passes, count_passes_behind, expected_steps, sure_runs
from benchmarks.results import publish, run_script
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.launch import CHAT_TEMPLATE
from hermes_xml.cli.progress import progress
from hermes_xml.cli.samples.generated import WRITE_FILE
from hermes_xml.cli.tables import figure, table
from hermes_xml.grammar import Level, ToolError, Turn, read_tools, render_call
from hermes_xml.logits import build_mask
from hermes_xml.server.drafts.predictor import Predictor, Speller
from hermes_xml.server.drafts.predictor_outline import outline

_LEVELS: tuple[Level, ...] = ("form", "types")
_LONG_PROMPT_TOKENS = 100_000
_ANY_QUESTION = [{"role": "user", "content": "Go on."}]


@dataclass(eq=False)
class Exchange:
    """A request, and the outputs that are replayed after it."""

    messages: list[Json]
    tools: list[Json]
    outputs: list[str]

    @cached_property
    def prompt(self) -> list[int]:
        options = {"add_generation_prompt": True, "enable_thinking": False, "tokenize": False}
        template = CHAT_TEMPLATE.read_text(encoding="utf-8")
        return encode(tokenizer().apply_chat_template(self.messages, self.tools, chat_template=template, **options))


Replays = list[tuple[Exchange, str]]


def main(name: str = "drafts") -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help=f"in place of the Leaderboard: {FILE_HELP}")
    parser.add_argument("--acceptance", type=float, default=0.8, help="assumed for each MTP draft; default: 0.8")
    arguments = parser.parse_args()
    if not 0 <= arguments.acceptance <= 1:
        parser.error("--acceptance must be from 0 to 1")
    result = {}
    with progress() as steps:
        for title, level, replays in _file_rows(arguments.file) if arguments.file else _standard_rows():
            steps.begin(title)
            result[title] = _figures(replays, level, arguments.acceptance)
    credit = "" if arguments.file else f"\n\n{bfcl.CREDIT}"
    publish(name, result, f"## Drafts, {DRAFTS} a step\n\n{_table(result, arguments.acceptance)}{credit}")


def _file_rows(path: Path) -> Iterator[tuple[str, Level, Replays]]:
    exchanges = [
        Exchange(_ANY_QUESTION, case.tools, [render_call(call["name"], call["arguments"]) for call in case.calls])
        for case in read_cases(path)
    ]
    for level in _LEVELS:
        yield f"Calls at `{level}`", level, _allowed(exchanges, level)


def _standard_rows() -> Iterator[tuple[str, Level, Replays]]:
    exchanges = _leaderboard(bfcl.WRITTEN_BY_EXPERTS)
    for level in _LEVELS:
        yield f"Calls at `{level}`", level, _allowed(exchanges, level)
    yield "Turns of parallel calls", "form", [(e, "\n".join(e.outputs)) for e in exchanges if len(e.outputs) > 1]
    yield "Calls to users' tools", "form", [(e, text) for e in _leaderboard(bfcl.SENT_BY_USERS) for text in e.outputs]
    source = inspect.getsource(textwrap)
    write = render_call("write_file", {"path": "textwrap.py", "content": source})
    yield "A new file", "form", _after("Write a module that wraps text.", write)
    yield "The same, after a long prompt", "form", _after(_long_prompt(), write)
    yield "A file rewritten", "form", _after(f"Rename `size` to `width`.\n{source.replace('width', 'size')}", write)
    yield "Prose", "form", _after("How does Python resolve names?", topics["execmodel"])


def _leaderboard(categories: tuple[str, ...]) -> list[Exchange]:
    return [
        Exchange(task.messages, task.tools, [render_call(each.name, each.arguments) for each in task.valid_answers])
        for task in bfcl.read_tasks(categories)
    ]


def _after(question: str, output: str) -> Replays:
    return [(Exchange([{"role": "user", "content": question}], [WRITE_FILE], [output]), output)]


def _long_prompt() -> str:
    return str(tokenizer().decode(encode("\n".join(topics.values()))[:_LONG_PROMPT_TOKENS]))


def _allowed(exchanges: list[Exchange], level: Level) -> Replays:
    """The outputs that the level's mask lets a model write."""
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(["a"]), max_threads=1, cache_enabled=False)
    replays = []
    for exchange in exchanges:
        try:
            grammar = compiler.compile_grammar(build_mask(read_tools(exchange.tools), Turn(level=level)).ebnf)
        except ToolError:
            continue
        replays += [
            (exchange, text) for text in exchange.outputs if xgrammar.GrammarMatcher(grammar).accept_string(text)
        ]
    if not replays:
        raise CommandError("the file has no call that fits its tools")
    return replays


def _figures(replays: Replays, level: Level, acceptance: float) -> Json:
    total = Counter[str]()
    for exchange, text in replays:
        total.update(_replay(exchange, text, outline(read_tools(exchange.tools), Turn(level=level)), acceptance))
    return {
        "calls": len(replays),
        "tokens": total["tokens"],
        "forced": total["sure"] / total["tokens"],
        "gain": total["tokens"] / total["passes"],
        "gain_behind": total["tokens"] / total["passes_behind"],
        "gain_of_lookup": total["tokens"] / total["passes_of_lookup"],
        "gain_over_lookup": total["passes_of_lookup"] / total["passes"],
        "gain_over_mtp": total["passes_of_mtp"] / total["passes_over_mtp"],
        "step_us": 1e6 * total["seconds"] / total["passes"],
    }


@cache
def _replay(exchange: Exchange, text: str, tools: str, acceptance: float) -> dict[str, float]:
    output = [*encode(text), tokenizer().eos_token_id]
    new_predictor = partial(Predictor, _speller(), tools, exchange.prompt)
    started = time.process_time()
    passes = count_passes(new_predictor(), output)
    seconds = time.process_time() - started
    runs = sure_runs(new_predictor(), output)
    return {
        "tokens": len(output),
        "sure": len(runs) - runs.count(0),
        "seconds": seconds,
        "passes": passes,
        "passes_behind": count_passes_behind(new_predictor(), output),
        "passes_of_lookup": count_passes(LookupAlone(exchange.prompt), output),
        "passes_of_mtp": expected_steps([0] * len(runs), acceptance),
        "passes_over_mtp": expected_steps(runs, acceptance),
    }


@cache
def _speller() -> Speller:
    return Speller(encode, lambda tokens: tokenizer().decode(tokens, skip_special_tokens=False))


def _table(result: dict[str, Json], acceptance: float) -> str:
    columns = {
        "gain_of_lookup": "n-gram lookup",
        "gain": "Predictor",
        "gain_over_lookup": "Ratio",
        "gain_behind": "One step behind",
        "step_us": "CPU, µs a pass",
        "gain_over_mtp": f"Gain over MTP at {acceptance:g}",
    }
    rows = [
        [title, f"{row['calls']:,}", f"{row['tokens']:,}", *(figure(row[key]) for key in columns)]
        for title, row in result.items()
    ]
    return table(["Output", "Count", "Tokens", *columns.values()], rows)


if __name__ == "__main__":
    run_script(main)
