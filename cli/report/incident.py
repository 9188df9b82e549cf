"""One thing that went wrong, whether a capture or a log tells of it."""

from datetime import datetime
from typing import NamedTuple

from hermes_xml.grammar import Level

# Causes that no problem stands for.
CUT_TURN = "cut_turn"
LOOP_TO_LIMIT = "loop_to_limit"
ENGINE_ERROR = "engine_error"
REFUSED_REQUEST = "refused_request"
SERVER_ERROR = "server_error"
SERVER_WARNING = "server_warning"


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


def cause_of_cut(finish_reason: str | None) -> str:
    return ENGINE_ERROR if finish_reason == "error" else CUT_TURN


def local_time(stamp: str) -> datetime | None:
    try:
        return datetime.fromisoformat(stamp.replace("Z", "+00:00")).astimezone().replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None
