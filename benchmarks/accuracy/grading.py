"""Judge replies by the Leaderboard's answers and by JSON Schema, never by our own parser's verdict."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from benchmarks.bfcl import Task, fits
from hermes_xml.cli.json_types import Json
from hermes_xml.grammar import Level

Verdict = Literal["right", "loud", "wrong"]
Setup = Level | Literal["stock", "stock_function", "stock_parameter"]
"""A row of the table: our plugin at a level, or vLLM's `qwen3_coder`, unmasked or at a `--tool-strict-level`."""

_STEERED = frozenset({"steered_value", "steered_key", "steered_markup"})


@dataclass(frozen=True)
class Attempt:
    """What a client got for one task under one setup."""

    calls: list[tuple[str, str]]
    """Each name, with its arguments as JSON. A refused call is not among them."""
    codes: list[str]
    """The causes of the problems that were reported."""
    text: str

    @property
    def steered(self) -> bool:
        return not _STEERED.isdisjoint(self.codes)

    @property
    def read_calls(self) -> list[tuple[str, Any]]:
        return [(name, _read(arguments)) for name, arguments in self.calls]


Trial = tuple[Task, dict[Setup, Attempt]]


def verdict(task: Task, attempt: Attempt) -> Verdict:
    """A failure is loud if a careful client would run nothing, and so could let the model try again."""
    if not attempt.calls:
        return "loud"
    name, arguments = attempt.read_calls[0]
    if not fits(task.tools, name, arguments):
        return "loud"
    return "right" if task.answers[0].accepts(name, arguments) else "wrong"


def tally(trials: list[Trial], setup: Setup) -> Json:
    """The names of the tasks that fall under each heading."""
    names: dict[str, list[str]] = {}
    unmasked: Setup = "stock" if setup.startswith("stock") else "off"
    for task, attempts in trials:
        attempt, judged = attempts[setup], verdict(task, attempts[setup])
        headings = {
            "right": judged == "right",
            "loud": judged == "loud",
            "wrong": judged == "wrong",
            "steered": attempt.steered,
            "steered_value": "steered_value" in attempt.codes,
            "wrong_and_steered": judged == "wrong" and attempt.steered,
            "changed_in_silence": attempt.read_calls != attempts[unmasked].read_calls and not attempt.steered,
        }
        for heading, holds in headings.items():
            names.setdefault(heading, []).extend([task.name] if holds else [])
    return names


def _read(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except ValueError:
        return None
