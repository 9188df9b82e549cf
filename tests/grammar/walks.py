"""Random turns under the mask, made mostly of markup, and what the parser makes of each."""

import json
import random
import re
from typing import NamedTuple

import jsonschema

from hermes_xml.grammar import render_call
from tests.grammar.masks import END, tool
from tests.parsing.reading import read

TOOLS = [
    tool("save", ["path", "body"], path={"type": "string"}, body={"type": "string"}, count={"type": "integer"}),
    tool("run", ["line"], line={"type": "string"}, unit={"enum": ["feet", "metres"]}, tags={"type": "array"}),
    tool("clock"),
]
SCHEMAS = {each["function"]["name"]: each["function"]["parameters"] for each in TOOLS}
KEYS = [key for schema in SCHEMAS.values() for key in schema["properties"]]

TAGS = ["<tool_call>", "</tool_call>", "<function=", "</function>", "<parameter=", "</parameter>", "<tool_response>"]
ENDINGS = ["\n</parameter>\n", "</function>\n</tool_call>", "\n</parameter>\n</function>\n</tool_call>"]
TEXT = ["\n", "\n", "\n\n", " ", "`", "```", "```\n", "\n```py\n", "~~~", '"', "<", ">", "{", "[]", "7", "feet", "So "]

_AFTER_OPENER = re.compile(r"<parameter=[^>\n]*>\n\Z")


class Walk(NamedTuple):
    text: str
    checked: list
    """The names of the calls that the mask checked."""


def _piece(rng):
    choices = rng.choices(
        [
            TAGS,
            ENDINGS,
            TEXT,
            [f"<tool_call>\n<function={name}>\n" for name in SCHEMAS] + [f"<function={name}>" for name in SCHEMAS],
            [f"<parameter={key}>\n" for key in KEYS] + ['<param name="path">', "</param>"],
            [render_call("run", {"line": "ls"})],
        ],
        weights=[6, 4, 8, 2, 4, 0.3],
    )[0]
    return rng.choice(choices)


def _allows(matcher, text):
    allowed = matcher.accept_string(text)
    if allowed:
        matcher.rollback(1)
    return allowed


def walk(masked, seed):
    """One finished turn, or None if it runs long."""
    rng, matcher, text, checked = random.Random(seed), masked.matcher(), "", []
    for _ in range(800):
        if checked and rng.random() < 0.3 and matcher.accept_token(END):
            return Walk(text, checked)
        piece = _piece(rng) if rng.random() < 0.9 else rng.choice(["save>\n", "run>\n", *(k + ">\n" for k in KEYS)])
        if _is_opener_on_first_line(text, piece) or not _allows(matcher, piece):
            continue
        for char in piece:
            assert matcher.accept_string(char)
            text += char
            checked += _call_just_entered(matcher, text)
    return None


def _is_opener_on_first_line(text, piece):
    """The mask takes it for text and the parser for drift. docs/format.md names that exception."""
    return piece.startswith("<parameter=") and _AFTER_OPENER.search(text[-40:]) is not None


def _call_just_entered(matcher, text):
    """A call is checked once its name is followed by a parameter, or by an end that prose could not replace."""
    for name in SCHEMAS:
        head = f"<function={name}>\n"
        if text.endswith(f"{head}<parameter="):
            return [name]
        if text.endswith(f"{head}</") and not _allows(matcher, "prose"):
            return [name]
    return []


def faults(walked, **options):
    """What the parser says of a walk that it should not."""
    reply = read(walked.text, TOOLS, steps=(), **options)
    found = []
    for call in reply.calls:
        if call.name in SCHEMAS:
            schema = SCHEMAS[call.name] | {"additionalProperties": False}
            found += [
                error.validator
                for error in jsonschema.Draft202012Validator(schema).iter_errors(json.loads(call.arguments))
            ]
    withheld = [problem.tool for problem in reply.problems if problem.code == "withheld_example"]
    accounted = [call.name for call in (*reply.calls, *reply.refused)] + withheld
    if any(accounted.count(name) < walked.checked.count(name) for name in SCHEMAS):
        found.append("a checked call is lost")
    delivered = [call.name for call in reply.calls if call.name in ("save", "run")]
    if any(delivered.count(name) > walked.checked.count(name) for name in delivered):
        found.append("an unchecked call is delivered")
    return found
