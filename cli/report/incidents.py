"""What went wrong, whether a capture or one of the log's events tells of it. docs/metrics.md lists their fields."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from hermes_xml.cli.client.faults import LOOP_MEANING, LOOP_REMEDY, ends_in_loop
from hermes_xml.cli.inputs.files import read_json
from hermes_xml.cli.json_types import Json
from hermes_xml.grammar import LEVELS, Level
from hermes_xml.parsing.causes import Cause
from hermes_xml.protocol.capture import UNFINISHED, Capture, read_capture
from hermes_xml.protocol.log_lines import REFUSAL_EVENT, TURN_EVENT, reason_of

# Causes that no problem stands for.
CUT_TURN = "cut_turn"
LOOP_TO_LIMIT = "loop_to_limit"
ENGINE_ERROR = "engine_error"
REFUSED_REQUEST = "refused_request"
SERVER_ERROR = "server_error"
SERVER_WARNING = "server_warning"
_AS_THE_LINE_SAYS = "Do as the line says. docs/metrics.md lists these lines."
OTHER_CAUSES = {
    CUT_TURN: Cause(
        False,
        "The token limit ended the turn in its reasoning or its answer.",
        "Raise `max_tokens` in the client, or the server's `--max-model-len`.",
    ),
    LOOP_TO_LIMIT: Cause(False, LOOP_MEANING, LOOP_REMEDY),
    ENGINE_ERROR: Cause(False, "The engine ended the turn with an error.", "Read vLLM's own lines at that time."),
    REFUSED_REQUEST: Cause(
        False,
        "A request got an error status.",
        "Mend what the reason names. `hermes-xml check FILE` finds it in a capture.",
    ),
    SERVER_ERROR: Cause(False, "The plugin logged an error.", _AS_THE_LINE_SAYS),
    SERVER_WARNING: Cause(False, "The plugin logged a warning.", _AS_THE_LINE_SAYS),
}
GROUPED_BY_REASON = (REFUSED_REQUEST, SERVER_ERROR, SERVER_WARNING)

_ABOUT_A_CUT = ("ending", "finish_reason", "tokens", "limit")


class Incident(NamedTuple):
    time: datetime | None
    """Local time, with no zone."""
    place: str
    """The capture's file, or else the log's file and line."""
    cause: str = ""
    tool: str | None = None
    key: str | None = None
    detail: str = ""
    """What was expected, where a turn was cut, why a request was refused, or what the server said."""
    level: Level | None = None
    refuse_steered: bool = False
    request_id: str | None = None


class Record(NamedTuple):
    """The incidents of one line of a log, or of one capture."""

    incidents: list[Incident]
    is_counted_turn: bool = False
    """It is a turn, from a log that has a line for every turn."""
    capture: str | None = None
    """The name of the file that the line points to."""
    spoils_total: bool = False
    """It could not be read, or is from a version that logged no clean turn. A total would leave turns out."""


def local_time(stamp: str) -> datetime | None:
    try:
        return datetime.fromisoformat(stamp.replace("Z", "+00:00")).astimezone().replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None


def incidents_in(event: Json, seen: Incident) -> Iterator[Incident]:
    """`seen` says when and where. A turn that was cut in its reasoning is empty for that reason, and counts once."""
    if event["event"] == REFUSAL_EVENT:
        yield seen._replace(cause=REFUSED_REQUEST, detail=f"{event['status']}: {event['reason']}")
        return
    incident = partial(
        seen._replace,
        level=next((level for level in LEVELS if level == event.get("level")), None),
        refuse_steered=bool(event.get("refuse_steered")),
        request_id=_text(event, "request"),
    )
    problems = event.get("problems", [])
    is_cut = event.get("finish_reason") in UNFINISHED
    about_cut = " ".join(f"{name}={event[name]}" for name in _ABOUT_A_CUT if name in event)
    for problem in problems:
        code = str(problem["code"])
        if not (is_cut and code == "empty_turn"):
            expected = f"expected {problem['expected']}" if problem.get("expected") else ""
            detail = about_cut if code == "cut_call" else expected
            yield incident(cause=code, tool=_text(problem, "tool"), key=_text(problem, "key"), detail=detail)
    cause = ENGINE_ERROR if event.get("finish_reason") == "error" else CUT_TURN
    if is_cut and not (cause == CUT_TURN and any(problem["code"] == "cut_call" for problem in problems)):
        yield incident(cause=cause, detail=about_cut)


def _text(holder: Json, key: str) -> str | None:
    return str(holder[key]) if holder.get(key) else None


def incidents_in_capture(path: str) -> list[Incident]:
    """Raises CommandError or CaptureError."""
    incidents: list[Incident] = []
    for capture in (read_capture(document.value) for document in read_json(path)):
        for incident in incidents_in(_as_event(capture), Incident(local_time(capture.time), path)):
            is_loop = incident.cause in (CUT_TURN, "cut_call") and capture.turn and ends_in_loop(capture.turn.output)
            incidents.append(incident._replace(cause=LOOP_TO_LIMIT) if is_loop else incident)
    return incidents


def _as_event(capture: Capture) -> Json:
    if refusal := capture.refusal:
        return {"event": REFUSAL_EVENT, "status": refusal.status, "reason": reason_of(refusal.message)}
    return {"event": TURN_EVENT, **(vars(capture.turn) if capture.turn else {})}
