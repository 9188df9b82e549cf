"""One thing that went wrong, whether a capture or a log tells of it."""

from dataclasses import dataclass
from datetime import datetime

from hermes_xml.grammar import Level

# Causes that no problem stands for.
CUT_TURN = "cut_turn"
ENGINE_ERROR = "engine_error"
REFUSED_REQUEST = "refused_request"


@dataclass(frozen=True, kw_only=True)
class Incident:
    cause: str
    time: datetime | None
    """Local time, with no zone."""
    place: str
    """The capture's file, or else the log's file and line."""
    tool: str | None = None
    key: str | None = None
    detail: str = ""
    """What was expected, where a turn was cut, or why a request was refused."""
    level: Level | None = None
    refuse_steered: bool = False
    request_id: str | None = None


def once_for_a_cut(incidents: list[Incident]) -> list[Incident]:
    """Of one turn's incidents. A turn that was cut in its reasoning is empty for that reason."""
    was_cut = any(incident.cause in (CUT_TURN, ENGINE_ERROR) for incident in incidents)
    return [incident for incident in incidents if not (was_cut and incident.cause == "empty_turn")]


def cause_of_cut(finish_reason: str | None) -> str:
    return ENGINE_ERROR if finish_reason == "error" else CUT_TURN


def local_time(stamp: str) -> datetime | None:
    try:
        return datetime.fromisoformat(stamp.replace("Z", "+00:00")).astimezone().replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None
