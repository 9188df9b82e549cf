"""The Gorilla team's Berkeley Function Calling Leaderboard (Apache-2.0), read from their `bfcl-eval` package."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json

CREDIT = "Cases: the Berkeley Function Calling Leaderboard, by the Gorilla team (`bfcl-eval`, Apache-2.0)."
WRITTEN_BY_EXPERTS = ("simple_python", "multiple", "parallel", "parallel_multiple")
SENT_BY_USERS = ("live_simple", "live_multiple", "live_parallel", "live_parallel_multiple")

INSTALLED = Path(__file__).resolve().parents[1] / "build" / "bfcl"

_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
_MAY_BE_LEFT_OUT = ""
_IGNORED_IN_STRINGS = str.maketrans("", "", " ,./-_*^")


@dataclass(frozen=True)
class Answer:
    """A right call. `choices` lists the values that count for each key, and does so again inside an object."""

    name: str
    choices: dict[str, list[Any]]

    @property
    def arguments(self) -> Json:
        return dict(_first_choice(self.choices))

    def accepts(self, name: str, arguments: Json) -> bool:
        return name == self.name and _matches(arguments, self.choices)


@dataclass(frozen=True)
class Task:
    """A question, the tools that come with it, and the calls that answer it."""

    name: str
    messages: list[Json]
    tools: list[Json]
    answers: list[Answer]

    @property
    def valid_answers(self) -> list[Answer]:
        """A few of the Leaderboard's answers break their own schemas."""
        return [answer for answer in self.answers if fits(self.tools, answer.name, answer.arguments)]


def read_tasks(categories: Iterable[str]) -> list[Task]:
    data = INSTALLED / "bfcl_eval" / "data"
    if not data.is_dir():
        raise CommandError(f"the Leaderboard's cases are not in {INSTALLED}: run `make build/bfcl`")
    tasks = []
    for category in categories:
        file = f"BFCL_v4_{category}.json"
        truths = {row["id"]: row["ground_truth"] for row in _rows(data / "possible_answer" / file)}
        tasks += [_task(row, truths[row["id"]]) for row in _rows(data / file) if row["id"] in truths]
    return tasks


def fits(tools: list[Json], name: str, arguments: Any) -> bool:
    """Whether a careful client would run the call: a declared tool, declared keys, and values that fit."""
    schemas = [tool["function"]["parameters"] for tool in tools if tool["function"]["name"] == name]
    return any(Draft202012Validator({"additionalProperties": False} | each).is_valid(arguments) for each in schemas)


def _rows(path: Path) -> Iterator[Json]:
    with path.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def _task(row: Json, truth: list[Json]) -> Task:
    functions = [function | {"parameters": _json_schema(function["parameters"])} for function in row["function"]]
    tools = [{"type": "function", "function": function} for function in functions]
    answers = [Answer(name, choices) for call in truth for name, choices in call.items()]
    return Task(row["id"], row["question"][0], tools, answers)


def _json_schema(schema: Json) -> Json:
    """The Leaderboard names its types as Python does."""
    result = dict(schema)
    if schema.get("type") == "any":
        del result["type"]
    elif "type" in schema:
        result["type"] = _JSON_TYPES.get(schema["type"], schema["type"])
    if "items" in schema:
        result["items"] = _json_schema(schema["items"])
    if "properties" in schema:
        result["properties"] = {key: _json_schema(value) for key, value in schema["properties"].items()}
    return result


def _first_choice(value: Any) -> Any:
    if isinstance(value, list):
        return [_first_choice(item) for item in value]
    if not isinstance(value, dict):
        return value
    given = {key: [each for each in _listed(choices) if each != _MAY_BE_LEFT_OUT] for key, choices in value.items()}
    return {key: _first_choice(choices[0]) for key, choices in given.items() if choices}


def _listed(choices: Any) -> list[Any]:
    return choices if isinstance(choices, list) else [choices]


def _matches(given: Any, expected: Any) -> bool:
    """Strings are compared as the Leaderboard compares them, without case, spaces and some punctuation."""
    if isinstance(expected, dict):
        return isinstance(given, dict) and _object_matches(given, expected)
    if isinstance(expected, list):
        return isinstance(given, list) and len(given) == len(expected) and all(map(_matches, given, expected))
    if isinstance(expected, str):
        return isinstance(given, str) and _plain(given) == _plain(expected)
    return isinstance(given, bool) == isinstance(expected, bool) and bool(given == expected)


def _object_matches(given: Json, expected: Json) -> bool:
    if not given.keys() <= expected.keys():
        return False
    left_out = expected.keys() - given.keys()
    if any(_MAY_BE_LEFT_OUT not in _listed(expected[key]) for key in left_out):
        return False
    return all(any(_matches(value, choice) for choice in _listed(expected[key])) for key, value in given.items())


def _plain(text: str) -> str:
    return text.lower().translate(_IGNORED_IN_STRINGS)
