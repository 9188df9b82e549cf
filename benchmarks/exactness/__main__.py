"""Whether outputs are read rightly, valid calls pass the mask, and whatever passes is valid, beside stock vLLM."""

import argparse
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import bfcl
from benchmarks.corpus import FILE_HELP, Case, read_cases
from benchmarks.results import publish, run_script
from hermes_xml.cli.launch import CPU_ENVIRONMENT
from hermes_xml.cli.progress import progress
from hermes_xml.cli.tables import table

if TYPE_CHECKING:
    from benchmarks.exactness.checks import Result

_CONTENDERS = {"hermes-xml": False, "Stock": True}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.exactness", description=__doc__)
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help=f'other cases: {FILE_HELP}, with any "invalid_calls"'
    )
    file = parser.parse_args().file
    checks = _checks(read_cases(file) if file else _leaderboard(), with_outputs=file is None)
    rows, result = [], {}
    with progress(len(checks)) as steps:
        for title, check in checks.items():
            steps.begin(title)
            results = {name: list(check(stock)) for name, stock in _CONTENDERS.items()}
            rows.append([title, *map(_summary, results.values())])
            result[title] = {name: _record(each) for name, each in results.items()}
    credit = "" if file else f"\n\n{bfcl.CREDIT}"
    publish("exactness", result, f"## Exactness\n\n{table(['Check', *_CONTENDERS], rows)}{credit}")


def _leaderboard() -> list[Case]:
    return [
        Case(task.name, task.tools, [{"name": each.name, "arguments": each.arguments} for each in task.valid_answers])
        for task in bfcl.read_tasks(bfcl.WRITTEN_BY_EXPERTS)
        if task.valid_answers
    ]


def _checks(cases: list[Case], *, with_outputs: bool) -> dict[str, Callable[[bool], Iterable["Result"]]]:
    os.environ.update(CPU_ENVIRONMENT)  # vLLM reads it on import.
    logging.disable(logging.ERROR)  # Faulty outputs are the point here, and both parsers log them.
    from benchmarks.exactness import checks

    chosen: dict[str, Callable[[bool], Iterable[Result]]] = {}
    if with_outputs:
        chosen["Unmasked outputs read rightly"] = checks.unmasked_outputs
    if any(case.calls for case in cases):
        chosen["Valid calls kept"] = partial(checks.valid_calls, cases=cases, shuffled=False)
        chosen["Valid calls kept, keys shuffled"] = partial(checks.valid_calls, cases=cases)
    if any(case.invalid_calls for case in cases):
        chosen["Invalid calls blocked"] = partial(checks.invalid_calls, cases=cases)
    chosen["Random outputs under the mask that are valid"] = partial(checks.random_outputs, cases=cases)
    return chosen


def _summary(results: list["Result"]) -> str:
    counts = Counter(result.verdict for result in results)
    right = f"{counts.pop('right', 0):,} of {len(results):,}"
    return "; ".join([right, *(f"{count:,} {verdict}" for verdict, count in counts.most_common())])


def _record(results: list["Result"]) -> dict[str, object]:
    return {"cases": len(results), "misses": [each._asdict() for each in results if each.verdict != "right"]}


if __name__ == "__main__":
    run_script(main)
