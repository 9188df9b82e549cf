"""Hunt for slow mask steps on Qwen's 248k vocabulary.

The grammars are a server's. It follows a long text of each kind, to see whether steps grow. For each toolset it follows
the file's calls, and takes seeded random walks from the start of prose, of a name and of each key's value. For a file's
first toolset it also walks from each way to begin an answer, in each kind of turn. The exit code is 1 if a step takes
longer than the limit, or if the steps of a long text grow.
"""

import argparse
import math
import random
import statistics
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xgrammar

from benchmarks.corpus import FILE_HELP, Case, read_cases
from benchmarks.engines import encode, new_bitmask, new_compiler, tokenizer, vocabulary
from benchmarks.long_values import TOOLS, long_turns
from benchmarks.results import publish, run_script
from benchmarks.served_grammar import served_mask, served_turn
from hermes_xml.cli.arguments import positive
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.machine import describe_machine, machine_line
from hermes_xml.cli.progress import progress
from hermes_xml.cli.samples import generate_tools
from hermes_xml.cli.tables import figure, table
from hermes_xml.grammar import Level, ReasoningState, ToolError, read_tools, render_call
from hermes_xml.grammar.format.markup import SPECIAL_TOKEN_PREFIXES
from hermes_xml.grammar.format.tags import CALL, CALL_START, FUNCTION, NAME_END, PARAMETER, THINK
from hermes_xml.server.cpu.sequence import unpack

_LEVELS: tuple[Level, ...] = ("form", "types", "schema")
# Tokens that change a grammar's state. A uniform walk would seldom leave a string.
_TURNING_POINTS = [*'{}[]",:.-\\<>/=_ \n019aeu', '{"', '":', '",', "</", "parameter", "function", "true", "null", "é"]
_WALK_TOKENS = 32
_MAX_GROWTH = 2
# A step is the slowest only if it stays so when it is repeated for this long. Else it may be the machine's doing.
_RECORD_SECONDS = 0.25
# The usual case on vLLM 0.35, which hides special tokens, and the guard against them that older versions need.
_SPECIAL_TOKENS = {"hidden": (), "kept out": SPECIAL_TOKEN_PREFIXES}
_THOUGHT = f"First.\n{THINK.close}\n\n"
# What a turn has said by the time its answer begins.
_BEFORE_ANSWER: dict[ReasoningState, str] = {"open": _THOUGHT, "closed": "", "optional": f"{THINK.open}\n{_THOUGHT}"}
_CHOICES = {"auto": {}, "one call": {"parallel": False}, "required": {"required": True}}
# Here the grammar cannot yet tell a call from words.
_ANSWER_STARTS = [
    indent + tag
    for indent in ("", " ", "    ", "\t")
    for tag in ("", "<", "<t", "<tool", CALL.open, f"{CALL.open}\n", f"{CALL.open} ", "<f", FUNCTION.stem, "</")
]


class _Hunt:
    """The slowest step in one toolset's grammars."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._kind = ""
        self._compiled: Any = None
        self._bitmask = new_bitmask()
        self._row = self._bitmask.numpy()[0]
        self._turning_points = [encode(text)[0] for text in _TURNING_POINTS]
        self.steps, self.slowest_us, self.turn, self.after = 0, 0.0, "", ""

    def enter(self, kind: str, compiled: Any) -> None:
        self._kind, self._compiled = kind, compiled

    def walk(self, text: str, further: int) -> None:
        """Follow `text` as far as the grammar allows, then go on at random."""
        matcher, given = xgrammar.GrammarMatcher(self._compiled), encode(text)
        said: list[int] = []
        for position in range(len(given) + further):
            self._time_step(matcher, said)
            token = given[position] if position < len(given) else self._random_token()
            if token is None or not matcher.accept_token(token) or matcher.is_terminated():
                return
            said.append(token)

    def _time_step(self, matcher: Any, said: list[int]) -> None:
        self.steps += 1
        best, deadline = math.inf, time.monotonic() + _RECORD_SECONDS
        while best == math.inf or time.monotonic() < deadline:
            started = time.thread_time()
            matcher.fill_next_token_bitmask(self._bitmask)
            best = min(best, 1e6 * (time.thread_time() - started))
            if best <= self.slowest_us:
                return
        self.slowest_us, self.turn, self.after = best, self._kind, tokenizer().decode(said)

    def _random_token(self) -> int | None:
        allowed = [token for token in self._turning_points if int(self._row[token >> 5]) >> (token & 31) & 1]
        if allowed and self._chance.random() < 0.8:
            return self._chance.choice(allowed)
        tokens = np.flatnonzero(unpack(self._row, vocabulary().vocab_size))
        return int(tokens[self._chance.randrange(len(tokens))]) if len(tokens) else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help=f"{FILE_HELP}; default: 21 generated tools")
    parser.add_argument("--levels", nargs="+", choices=_LEVELS, default=_LEVELS, help="default: all")
    parser.add_argument("--walks", type=positive, default=2, help="from each start; default: 2")
    parser.add_argument("--limit", type=positive, default=5000, help="in µs; default: 5000")
    parser.add_argument("--show", type=positive, default=10, help="rows of slowest grammars; default: 10")
    arguments = parser.parse_args()
    files = {path.name: read_cases(path) for path in arguments.files}
    files = files or {"generated": [Case("generated", generate_tools(21))]}
    found: list[Json] = []
    summary = []
    long_texts: list[Json] = []
    with progress((len(files) + 1) * len(arguments.levels)) as steps:
        for level in arguments.levels:
            steps.begin(f"long texts at {level}")
            long_texts += _follow_long_texts(level)
        for name, cases in files.items():
            for level in arguments.levels:
                steps.begin(f"{name} at {level}")
                rows = [row for case in cases if (row := _hunt(case, level, arguments.walks, case is cases[0]))]
                times = [row["slowest_us"] for row in rows]
                counts = (len(rows), len(cases) - len(rows), f"{sum(row['steps'] for row in rows):,}")
                over = len([micros for micros in times if micros > arguments.limit])
                summary.append([name, level, *counts, figure(max(times, default=None)), over])
                found += rows
    found.sort(key=lambda row: -row["slowest_us"])
    slowest = [[r["toolset"], r["level"], r["turn"], figure(r["slowest_us"]), repr(r["after"][-70:])] for r in found]
    long_texts.sort(key=lambda row: -row["growth"])
    growing = [
        [r["text"], r["level"], r["special_tokens"], figure(r["mean_us"]), figure(r["growth"])] for r in long_texts
    ]
    machine = describe_machine()
    sections = [
        f"## Cliffs\n\n{machine_line(machine)}",
        table(["Long text", "Level", "Special tokens", "Mean step, µs", "Late to early"], growing[: arguments.show]),
        table(["File", "Level", "Toolsets", "Refused", "Steps", "Slowest step, µs", "Over the limit"], summary),
        table(["Toolset", "Level", "Turn", "Slowest step, µs", "After"], slowest[: arguments.show]),
    ]
    publish("cliffs", {"machine": machine, "grammars": found, "long_texts": long_texts}, "\n\n".join(sections))
    too_slow = any(row["slowest_us"] > arguments.limit for row in found)
    return 1 if too_slow or long_texts[0]["growth"] > _MAX_GROWTH else 0


def _follow_long_texts(level: Level) -> Iterator[Json]:
    compiler = new_compiler()
    for label, special_tokens in _SPECIAL_TOKENS.items():
        mask = served_mask(read_tools(TOOLS), served_turn(level, reasoning="optional"), special_tokens)
        compiled = compiler.compile_grammar(mask.ebnf)
        for kind, text in long_turns().items():
            tokens = encode(text)
            micros = list(map(min, _step_micros(compiled, tokens), _step_micros(compiled, tokens)))
            # The outer tenths hold the call's own tags.
            tenth = len(micros) // 10
            early, late = micros[tenth : 2 * tenth], micros[-2 * tenth : -tenth]
            yield {
                "text": kind,
                "level": level,
                "special_tokens": label,
                "mean_us": statistics.mean(micros),
                "growth": statistics.mean(late) / statistics.mean(early),
            }


def _step_micros(compiled: Any, tokens: list[int]) -> list[float]:
    matcher, bitmask = xgrammar.GrammarMatcher(compiled), new_bitmask()
    micros = []
    for position, token in enumerate(tokens):
        started = time.thread_time()
        matcher.fill_next_token_bitmask(bitmask)
        if not matcher.accept_token(token):
            raise RuntimeError(f"the mask refuses a valid text at {tokenizer().decode(tokens[: position + 1])[-70:]!r}")
        micros.append(1e6 * (time.thread_time() - started))
    return micros


def _hunt(case: Case, level: Level, walks: int, in_every_turn: bool) -> Json | None:
    hunt, compiler = _Hunt(random.Random(case.name)), new_compiler()

    def enter(reasoning: ReasoningState, choice: str) -> None:
        mask = served_mask(toolset, served_turn(level, reasoning=reasoning, **_CHOICES[choice]))
        hunt.enter(f"{choice}, reasoning {reasoning}", compiler.compile_grammar(mask.ebnf))

    try:
        toolset = read_tools(case.tools)
        enter("open", "auto")
    except ToolError:
        return None
    for call in case.calls:
        hunt.walk(_THOUGHT + render_call(call["name"], call["arguments"]), 1)
    starts = _starts({name: signature.schema for name, signature in toolset.signatures.items()})
    for start, _ in product(["First", *(_THOUGHT + start for start in starts)], range(walks)):
        hunt.walk(start, _WALK_TOKENS)
    for reasoning, choice in product(_BEFORE_ANSWER, _CHOICES) if in_every_turn else ():
        enter(reasoning, choice)
        for start, _ in product(_ANSWER_STARTS, range(walks)):
            hunt.walk(_BEFORE_ANSWER[reasoning] + start, _WALK_TOKENS)
    return {
        "toolset": case.name,
        "level": level,
        "steps": hunt.steps,
        "slowest_us": hunt.slowest_us,
        "turn": hunt.turn,
        "after": hunt.after,
    }


def _starts(schemas: dict[str, Json]) -> Iterator[str]:
    yield from ("", "Now", CALL_START, f"{CALL_START}undeclared{NAME_END}{PARAMETER.open}")
    for name, schema in schemas.items():
        yield f"{CALL_START}{name}{NAME_END}"
        properties = schema.get("properties")
        for key in properties if isinstance(properties, dict) else ():
            yield f"{CALL_START}{name}{NAME_END}{PARAMETER.open}{key}{NAME_END}"


if __name__ == "__main__":
    run_script(main)
