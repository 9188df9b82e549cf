"""Generated tools and source code, the same for a given seed."""

import random
from itertools import product
from typing import Any

from hermes_xml.cli.chat_shapes import chat_tool
from hermes_xml.cli.json_types import Json

_VERBS = "list get create update delete search move copy merge close assign export".split()  # noqa: SIM905
_NOUNS = "order invoice ticket branch report account parcel meeting folder sensor route label".split()  # noqa: SIM905
_ASPECTS = "id name state owner count note date kind".split()  # noqa: SIM905

WRITE_FILE = chat_tool(
    {"name": "write_file", "description": "Write a text file."},
    {
        "type": "object",
        "properties": {"path": {"type": "string"}, "content": {"type": "string"}},
        "required": ["path", "content"],
    },
)

_FUNCTION = '''def {verb}_{noun}s(rows, limit={limit}):
    """Return the {noun}s whose {aspect} is set."""
    found = [row for row in rows if row["{aspect}"] and row["size"] < limit]
    print(f"<li>{{len(found)}} {noun}s</li>")
    return sorted(found, key=lambda row: row["{aspect}"])


'''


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
