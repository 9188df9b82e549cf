"""The questions that are asked, and the examples that teach the format to a model which never learnt it."""

import json
import random

from benchmarks.bfcl import Task, read_tasks
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.samples import drifted_call
from hermes_xml.grammar import render_call

# Short tasks keep a run on a CPU to minutes.
_MAX_TOOL_CHARS = 850
_MAX_QUESTION_CHARS = 220

_EXAMPLES: list[tuple[str, Json, list[str], str, Json]] = [
    (
        "book_table",
        {"guests": {"type": "integer"}, "place": {"type": "string"}},
        ["guests", "place"],
        "Book a table for 4 at Luigi.",
        {"guests": 4, "place": "Luigi"},
    ),
    (
        "stats.mean",
        {"values": {"type": "array", "items": {"type": "number"}}, "round": {"type": "boolean"}},
        ["values"],
        "What is the rounded mean of 2.5 and 7?",
        {"values": [2.5, 7], "round": True},
    ),
    (
        "get_tide",
        {"port": {"type": "string"}, "unit": {"enum": ["m", "ft"]}, "days": {"type": "integer"}},
        ["port"],
        "Tides in New York for 3 days, in feet.",
        {"port": "New York", "unit": "ft", "days": 3},
    ),
]


def choose_tasks(count: int) -> list[Task]:
    """A seeded sample of the tasks that have one tool, one short question and one valid answer."""
    tasks = [task for task in read_tasks(("simple_python", "live_simple")) if _is_short(task) and task.valid_answers]
    if count > len(tasks):
        raise CommandError(f"there are only {len(tasks)} cases")
    random.Random(1).shuffle(tasks)
    return tasks[:count]


def examples(drifted: bool) -> list[Json]:
    messages = [{"role": "system", "content": "Answer with a tool call."}]
    for number, (name, properties, required, question, arguments) in enumerate(_EXAMPLES):
        function = {"name": name, "parameters": {"type": "object", "properties": properties, "required": required}}
        messages.append(_question(function, question))
        call = drifted_call(name, arguments, number) if drifted else render_call(name, arguments)
        messages.append({"role": "assistant", "content": call})
    return messages


def after_examples(task: Task, drifted: bool = False) -> list[Json]:
    return [*examples(drifted), _question(task.tools[0]["function"], task.messages[0]["content"])]


def _question(function: Json, question: str) -> Json:
    return {"role": "user", "content": f"Tool: {json.dumps(function)}\n{question}"}


def _is_short(task: Task) -> bool:
    if len(task.messages) > 1:
        return False
    return len(json.dumps(task.tools)) < _MAX_TOOL_CHARS and len(task.messages[0]["content"]) < _MAX_QUESTION_CHARS
