"""The stored form of a capture, which docs/capture.md states. Every later release must read every version."""

import re
import secrets
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from hermes_xml.grammar import LEVELS, Level, ReasoningState
from hermes_xml.protocol.routes import ROUTES, Json, Route

FORMAT = "hermes-xml-capture"
VERSION = 1
"""It rises when a field is lost or changes its meaning. A new field leaves it as it is, and readers pass over it."""

UNFINISHED = ("length", "error")
"""The finish reasons of a turn that neither the model nor the client ended."""

FILE_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{8}\.json")
"""What a server calls a capture. Such names are unique, and sort by time."""

PARTIAL_SUFFIX = ".part"
"""It ends the name of a file that is not yet whole."""


def new_file_name(time: datetime) -> str:
    return f"{time:%Y%m%dT%H%M%S.%f}Z-{secrets.token_hex(4)}.json"


class CaptureError(ValueError):
    """A document cannot be read as a capture. The message names the cause."""


@dataclass(frozen=True)
class Generation:
    """One choice that the model wrote, with what a parser needs to read it as the server did."""

    output: str
    finish_reason: str | None
    cut: bool
    level: Level
    reasoning: ReasoningState
    split_reasoning: bool
    max_calls: int
    overrides: list[Json]
    problems: list[Json]
    refuse_steered: bool = False


@dataclass(frozen=True)
class Refusal:
    status: int
    message: str


@dataclass(frozen=True)
class Capture:
    time: str
    versions: dict[str, str]
    route: Route
    request: Json | None
    """None if the body was not a JSON object."""
    turn: Generation | None = None
    refusal: Refusal | None = None

    def document(self) -> Json:
        """What is short comes first, for a person who opens the file."""
        return {
            "format": FORMAT,
            "version": VERSION,
            "time": self.time,
            "versions": self.versions,
            "route": self.route,
            "refusal": self.refusal and asdict(self.refusal),
            "turn": self.turn and asdict(self.turn),
            "request": self.request,
        }


def _object(fields: Json, nullable: bool = False) -> Json:
    return {"type": ["object", "null"] if nullable else "object", "properties": fields, "required": list(fields)}


_TEXT, _NUMBER, _SWITCH = {"type": "string"}, {"type": "integer", "minimum": 0}, {"type": "boolean"}
_TURN = {
    "output": _TEXT,
    "finish_reason": {"type": ["string", "null"]},
    "cut": _SWITCH,
    "level": {"enum": list(LEVELS)},
    "reasoning": {"enum": ["open", "closed", "optional"]},
    "split_reasoning": _SWITCH,
    "max_calls": {"type": "integer", "minimum": 1},
    "overrides": {"type": "array", "items": _object({"offset": _NUMBER, "wanted": _TEXT})},
    "problems": {"type": "array", "items": _object({"code": _TEXT})},
}
_REFUSAL = {"status": _NUMBER, "message": _TEXT}
_SCHEMA = _object(
    {
        "time": _TEXT,
        "versions": {"type": "object", "additionalProperties": _TEXT},
        "route": {"enum": list(ROUTES)},
        "refusal": _object(_REFUSAL, nullable=True),
        "turn": _object(_TURN, nullable=True),
        "request": {"type": ["object", "null"]},
    }
)


def is_capture(document: object) -> bool:
    return isinstance(document, dict) and document.get("format") == FORMAT


def read_capture(document: Any) -> Capture:
    from jsonschema import Draft202012Validator  # slow to import, and a server only writes
    from jsonschema.exceptions import best_match

    if not is_capture(document):
        raise CaptureError(f'this is not a capture: its "format" is not "{FORMAT}"')
    if document.get("version") != VERSION:
        raise CaptureError(
            f"this capture has format version {document.get('version')!r:.20}, and this hermes-xml reads up to "
            f"{VERSION}; upgrade it"
        )
    if error := best_match(Draft202012Validator(_SCHEMA).iter_errors(document)):
        raise CaptureError(f"this capture is damaged at {error.json_path}: {error.message[:200]}")
    turn, refusal = document["turn"], document["refusal"]
    return Capture(
        time=document["time"],
        versions=document["versions"],
        route=document["route"],
        request=document["request"],
        turn=turn and Generation(**{key: turn[key] for key in _TURN}, refuse_steered=bool(turn.get("refuse_steered"))),
        refusal=refusal and Refusal(**{key: refusal[key] for key in _REFUSAL}),
    )
