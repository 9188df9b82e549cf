"""Hunt for slow mask steps over the toolsets in the named files, on Qwen's 248k vocabulary.

It follows the files' calls, and takes seeded random walks from the start of prose, of a name and of each key's value.
The exit code is 1 if a step takes longer than the limit.
"""

import argparse
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xgrammar

from benchmarks.corpus import FILE_HELP, Case, read_cases
from benchmarks.engines import encode, new_bitmask, new_compiler, tokenizer, vocabulary
from benchmarks.results import publish, run_script
from hermes_xml.cli.bench import positive
from hermes_xml.cli.chat import Json
from hermes_xml.cli.overhead.report import describe_machine, figure, machine_line, table
from hermes_xml.cli.progress import progress
from hermes_xml.grammar import Level, ToolError, Turn, read_tools, render_call
from hermes_xml.logits import build_mask
from hermes_xml.server.cpu.sequence import unpack

_LEVELS: tuple[Level, ...] = ("types", "schema")
_OPENER = "<tool_call>\n<function="
# Tokens that change a grammar's state. A uniform walk would seldom leave a string.
_TURNING_POINTS = [*'{}[]",:.-\\<>/=_ \n019aeu', '{"', '":', '",', "</", "parameter", "function", "true", "null", "é"]
_WALK_TOKENS = 32


class _Hunt:
    """The slowest step in one grammar."""

    def __init__(self, compiled: Any, chance: random.Random) -> None:
        self._compiled, self._chance = compiled, chance
        self._bitmask = new_bitmask()
        self._row = self._bitmask.numpy()[0]
        self._turning_points = [encode(text)[0] for text in _TURNING_POINTS]
        self.steps, self.slowest_us, self.after = 0, 0.0, ""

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
        best = float("inf")
        for _ in range(3):  # A record must be set three times over, or it may be the machine's doing.
            started = time.thread_time()
            matcher.fill_next_token_bitmask(self._bitmask)
            best = min(best, 1e6 * (time.thread_time() - started))
            if best <= self.slowest_us:
                return
        self.slowest_us, self.after = best, tokenizer().decode(said)

    def _random_token(self) -> int | None:
        allowed = [token for token in self._turning_points if int(self._row[token >> 5]) >> (token & 31) & 1]
        if allowed and self._chance.random() < 0.8:
            return self._chance.choice(allowed)
        tokens = np.flatnonzero(unpack(self._row, vocabulary().vocab_size))
        return int(tokens[self._chance.randrange(len(tokens))]) if len(tokens) else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help=FILE_HELP)
    parser.add_argument("--walks", type=positive, default=2, help="from each start; default: 2")
    parser.add_argument("--limit", type=positive, default=1000, help="in µs; default: 1000")
    parser.add_argument("--show", type=positive, default=10, help="rows of slowest grammars; default: 10")
    arguments = parser.parse_args()
    files = {path.name: read_cases(path) for path in arguments.files}
    found: list[Json] = []
    summary = []
    with progress(len(files) * len(_LEVELS)) as steps:
        for name, cases in files.items():
            for level in _LEVELS:
                steps.begin(f"{name} at {level}")
                rows = [row for case in cases if (row := _hunt(case, level, arguments.walks))]
                times = [row["slowest_us"] for row in rows]
                counts = (len(rows), len(cases) - len(rows), f"{sum(row['steps'] for row in rows):,}")
                over = sum(micros > arguments.limit for micros in times)
                summary.append([name, level, *counts, figure(max(times, default=None)), over])
                found += rows
    found.sort(key=lambda row: -row["slowest_us"])
    slowest = [[r["toolset"], r["level"], figure(r["slowest_us"]), repr(r["after"][-70:])] for r in found]
    machine = describe_machine()
    sections = [
        f"## Cliffs\n\n{machine_line(machine)}",
        table(["File", "Level", "Toolsets", "Refused", "Steps", "Slowest step, µs", "Over the limit"], summary),
        table(["Toolset", "Level", "Slowest step, µs", "After"], slowest[: arguments.show]),
    ]
    publish("cliffs", {"machine": machine, "grammars": found}, "\n\n".join(sections))
    return int(any(row["slowest_us"] > arguments.limit for row in found))


def _hunt(case: Case, level: Level, walks: int) -> Json | None:
    try:
        toolset = read_tools(case.tools)
        mask = build_mask(toolset, Turn(level=level, reasoning="optional"))
    except ToolError:
        return None
    hunt = _Hunt(new_compiler().compile_grammar(mask.ebnf), random.Random(case.name))
    for call in case.calls:
        hunt.walk(render_call(call["name"], call["arguments"]), 1)
    for start in _starts({name: signature.schema for name, signature in toolset.signatures.items()}):
        for _ in range(walks):
            hunt.walk(start, _WALK_TOKENS)
    return {
        "toolset": case.name,
        "level": level,
        "steps": hunt.steps,
        "slowest_us": hunt.slowest_us,
        "after": hunt.after,
    }


def _starts(schemas: dict[str, Json]) -> Iterator[str]:
    yield from ("", "<think>\nFirst", "Now", _OPENER, f"{_OPENER}undeclared>\n<parameter=")
    for name, schema in schemas.items():
        yield f"{_OPENER}{name}>\n"
        properties = schema.get("properties")
        for key in properties if isinstance(properties, dict) else ():
            yield f"{_OPENER}{name}>\n<parameter={key}>\n"


if __name__ == "__main__":
    run_script(main)
