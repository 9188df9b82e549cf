"""How often a model's call is right, fails loudly or is valid but wrong, at each level.

With a URL it asks that server through the chat API. Without one, a small model runs here, after three examples, and
stock vLLM's parser and grammar get rows too. The examples are shown once with garbled tags, and once clean.
"""

import argparse
from collections.abc import Iterator
from dataclasses import asdict

from benchmarks.accuracy.grading import Setup, Trial, tally, verdict
from benchmarks.accuracy.questions import choose_tasks
from benchmarks.accuracy.served import ServedModel, choose_model
from benchmarks.bfcl import CREDIT
from benchmarks.results import RESULTS, publish, run_script
from hermes_xml.cli.arguments import MASKED_LEVELS, positive
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.download import fetch_model
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.progress import progress
from hermes_xml.cli.tables import table
from hermes_xml.cli.terminal import one_line
from hermes_xml.grammar import LEVELS, Level
from hermes_xml.grammar.format.turn import DEFAULT_LEVEL

_SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_SMALL_MODELS_TOKENS = 120
_SERVED_MODELS_TOKENS = 2048
_TIMEOUT_SECONDS = 600
_STOCK_ROWS: dict[Setup, str] = {
    "stock": "Stock, unmasked",
    "stock_function": "Stock's grammar, `function`",
    "stock_parameter": "Stock's grammar, `parameter`",
}
_OWN_ROWS: dict[Setup, str] = {"off": "`off`, the parser alone", DEFAULT_LEVEL: f"`{DEFAULT_LEVEL}`, the default"}
_COLUMNS = {
    "right": "Right",
    "loud": "Failed loudly",
    "wrong": "Valid but wrong",
    "wrong_and_steered": "Of those, with an override",
    "steered": "All with an override",
    "steered_value": "In a value",
    "changed_in_silence": "Changed, not reported",
}


def main() -> None:
    arguments = _arguments()
    levels = [level for level in LEVELS if level == "off" or level in arguments.levels]
    has_examples = arguments.examples or not arguments.url
    result: Json = {}
    sections = []
    for drifted in (True, False) if has_examples else (False,):
        model, coming = (_served if arguments.url else _local)(arguments, levels, drifted)
        trials = _collect(coming, arguments.cases)
        tallies = {setup: tally(trials, setup) for setup in trials[0][1]}
        figures = {"levels": tallies, "cases": {trial[0].name: _details(trial) for trial in trials}}
        result |= {"drifted": figures} if drifted else {"model": model, **figures}
        history = f", after {'drifted' if drifted else 'clean'} examples" if has_examples else ""
        sections += [f"## Accuracy: {one_line(model)}, greedy, {len(trials)} cases{history}", _table(tallies)]
    publish("accuracy", result, "\n\n".join([*sections, CREDIT]))


def _collect(coming: Iterator[Trial], count: int) -> list[Trial]:
    trials = []
    with progress(count) as steps:
        for task, attempts in coming:
            steps.begin(task.name)
            trials.append((task, attempts))
    return trials


def _table(tallies: dict[Setup, Json]) -> str:
    rows = [
        [_OWN_ROWS.get(setup) or _STOCK_ROWS.get(setup, f"`{setup}`"), *(len(names[key]) for key in _COLUMNS)]
        for setup, names in tallies.items()
    ]
    return table(["Level", *_COLUMNS.values()], rows)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("url", nargs="?", metavar="URL", help="such as http://127.0.0.1:8000")
    parser.add_argument("--model", help=f"default: the server's first, or {_SMALL_MODEL}")
    parser.add_argument("--cases", type=positive, default=150, help="default: 150")
    parser.add_argument("--levels", nargs="+", choices=LEVELS, default=MASKED_LEVELS, help="`off` always runs")
    parser.add_argument(
        "--max-tokens", type=positive, help=f"default: {_SERVED_MODELS_TOKENS} with a URL, else {_SMALL_MODELS_TOKENS}"
    )
    parser.add_argument("--examples", action="store_true", help="show a served model the three examples too")
    parser.add_argument("--thinking", action="store_true", help="let a served model reason first")
    return parser.parse_args()


def _served(arguments: argparse.Namespace, levels: list[Level], drifted: bool) -> tuple[str, Iterator[Trial]]:
    tasks, server = choose_tasks(arguments.cases), Server(arguments.url, _TIMEOUT_SECONDS)
    name, max_tokens = choose_model(server, arguments.model), arguments.max_tokens or _SERVED_MODELS_TOKENS
    model = ServedModel(server, name, max_tokens, arguments.examples, arguments.thinking, drifted)
    return name, model.trials(tasks, levels)


def _local(arguments: argparse.Namespace, levels: list[Level], drifted: bool) -> tuple[str, Iterator[Trial]]:
    tasks, name = choose_tasks(arguments.cases), arguments.model or _SMALL_MODEL
    from benchmarks.accuracy.local import LocalModel  # A run against a server needs no torch.

    max_tokens = arguments.max_tokens or _SMALL_MODELS_TOKENS
    model = LocalModel(fetch_model(name), RESULTS.parent / "accuracy", max_tokens, drifted)
    return name, model.trials(tasks, [*_STOCK_ROWS, *levels])


def _details(trial: Trial) -> Json:
    task, attempts = trial
    replies = {setup: {"verdict": verdict(task, attempt), **asdict(attempt)} for setup, attempt in attempts.items()}
    return {"question": task.messages[0]["content"], "answer": task.answers[0].choices, "replies": replies}


if __name__ == "__main__":
    run_script(main)
