"""Tools and conversations that the demo and the benchmarks send. Generated ones are the same for a given seed.

SmolLM2 was not trained on this format and seldom ends a free string, so the demo's tools take enums, numbers and
booleans, and its history shows a call to each.
"""

import json
import random
import re
from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

from hermes_xml.cli.json_types import Json, chat_tool
from hermes_xml.grammar import render_call
from hermes_xml.protocol.tools import chat_call

_OPENER = re.compile(r"<parameter=(\w+)>")
# The two that Carnice's users report.
_GARBLED_OPENERS = (r"<parameter \1>", r"<parameter<\1>>")

_VERBS = "list get create update delete search move copy merge close assign export".split()  # noqa: SIM905
_NOUNS = "order invoice ticket branch report account parcel meeting folder sensor route label".split()  # noqa: SIM905
_ASPECTS = "id name state owner count note date kind".split()  # noqa: SIM905


_FUNCTION = '''def {verb}_{noun}s(rows, limit={limit}):
    """Return the {noun}s whose {aspect} is set."""
    found = [row for row in rows if row["{aspect}"] and row["size"] < limit]
    print(f"<li>{{len(found)}} {noun}s</li>")
    return sorted(found, key=lambda row: row["{aspect}"])


'''


def _tool(name: str, description: str, **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return chat_tool({"name": name, "description": description}, parameters)


_ROOM = {"type": "string", "enum": ["kitchen", "bedroom", "office"]}

TOOLS = [
    _tool("set_heating", "Set a room's temperature.", room=_ROOM, degrees={"type": "integer"}),
    _tool("switch_light", "Switch a room's light on or off.", room=_ROOM, on={"type": "boolean"}),
    _tool("start_timer", "Start a timer.", minutes={"type": "integer"}),
]

WRITE_FILE = _tool("write_file", "Write a text file.", path={"type": "string"}, content={"type": "string"})

_EXAMPLES: list[tuple[str, str, Json]] = [
    ("Start a timer for 5 minutes.", "start_timer", {"minutes": 5}),
    ("Switch the office light on.", "switch_light", {"room": "office", "on": True}),
    ("Set the heating in the bedroom to 18 degrees.", "set_heating", {"room": "bedroom", "degrees": 18}),
    ("Switch the kitchen light off.", "switch_light", {"room": "kitchen", "on": False}),
]

DRIFT_PROMPTS = [
    "Start a timer for twelve minutes.",
    "Turn on the light in the bedroom.",
    "Timer: 10 minutes.",
]
OVERRIDE_PROMPT = "Switch the kitchenette light on."
MAX_TOKENS = 96


def conversation(prompt: str, encode: Callable[[Any], Any] = json.dumps, drifted: bool = False) -> list[Json]:
    """The API takes a call's arguments as JSON text. For a chat template, pass `encode=dict`."""
    messages: list[Json] = []
    for number, (request, name, arguments) in enumerate(_EXAMPLES):
        made: Json = {"tool_calls": [chat_call(f"call_{number}", name, encode(arguments))]}
        if drifted:  # As a client keeps a call that its server could not parse.
            made = {"content": drifted_call(name, arguments, number)}
        messages += [
            {"role": "user", "content": request},
            {"role": "assistant", **made},
            {"role": "tool", "tool_call_id": f"call_{number}", "content": "done"},
        ]
    return [*messages, {"role": "user", "content": prompt}]


def drifted_call(name: str, arguments: Mapping[str, Any], number: int) -> str:
    """The call with garbled openers, which a model copies from its history. Successive numbers garble in turn."""
    return _OPENER.sub(_GARBLED_OPENERS[number % len(_GARBLED_OPENERS)], render_call(name, arguments))


def generate_tools(count: int, seed: object = 0) -> list[Json]:
    """Tools shaped like an agent's: one to nine keys, mostly strings, with some enums, bounds, arrays and objects."""
    chance = random.Random(str(seed))
    names = ["_".join(words) for words in product(_VERBS, _NOUNS, ["", *_ASPECTS])]
    chance.shuffle(names)
    tools = []
    for number in range(count):
        lap, place = divmod(number, len(names))
        name = names[place].rstrip("_") + (f"_{lap}" if lap else "")
        description = name.replace("_", " ").capitalize() + "."
        tools.append(chat_tool({"name": name, "description": description}, _object(chance, chance.randint(1, 9))))
    return tools


def generate_code(size: int) -> str:
    """`size` bytes of Python, with the quotes, brackets and `<` that make a raw string hard."""
    chance, parts, length = random.Random(0), [], 0
    while length < size:
        words = {"verb": chance.choice(_VERBS), "noun": chance.choice(_NOUNS), "aspect": chance.choice(_ASPECTS)}
        parts.append(_FUNCTION.format(**words, limit=chance.randrange(1000)))
        length += len(parts[-1])
    return "".join(parts)[:size]


def _object(chance: random.Random, size: int, nested: bool = False) -> Json:
    keys = chance.sample([f"{noun}_{aspect}" for noun in _NOUNS for aspect in _ASPECTS], size)
    properties = {key: _value(chance, nested) for key in keys}
    return {"type": "object", "properties": properties, "required": keys[: chance.randint(1, min(size, 4))]}


def _value(chance: random.Random, nested: bool) -> Any:
    kinds: list[tuple[int, Json]] = [
        (55, {"type": "string"}),
        (12, {"type": "string", "enum": chance.sample(_VERBS, 3)}),
        (8, {"type": "integer"}),
        (5, {"type": "integer", "minimum": 1, "maximum": 100}),
        (4, {"type": "number"}),
        (8, {"type": "boolean"}),
        (6, {"type": "array", "items": {"type": "string"}}),
    ]
    if not nested:
        kinds.append((2, _object(chance, 3, nested=True)))
    return chance.choices([schema for _, schema in kinds], [weight for weight, _ in kinds])[0]
