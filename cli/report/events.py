"""The incidents in one of the log's events. docs/metrics.md lists their fields."""

from collections.abc import Iterator
from functools import partial

from hermes_xml.cli.json_types import Json
from hermes_xml.cli.report.incident import CUT_TURN, REFUSED_REQUEST, Incident, cause_of_cut
from hermes_xml.grammar import LEVELS
from hermes_xml.protocol.capture import UNFINISHED
from hermes_xml.protocol.log_lines import REFUSAL_EVENT

_ABOUT_A_CUT = ("ending", "finish_reason", "tokens", "limit")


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
            detail = about_cut if code == "cut_call" else _detail(problem)
            yield incident(cause=code, tool=_text(problem, "tool"), key=_text(problem, "key"), detail=detail)
    cause = cause_of_cut(event.get("finish_reason"))
    if is_cut and not (cause == CUT_TURN and any(problem["code"] == "cut_call" for problem in problems)):
        yield incident(cause=cause, detail=about_cut)


def _text(holder: Json, key: str) -> str | None:
    return str(holder[key]) if holder.get(key) else None


def _detail(problem: Json) -> str:
    return f"expected {problem['expected']}" if problem.get("expected") else ""
