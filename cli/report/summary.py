"""Group incidents by tool, key and cause, and rank the groups."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, cast, get_args

from hermes_xml.cli.json_types import Json
from hermes_xml.cli.report.incidents import GROUPED_BY_REASON, OTHER_CAUSES, Incident, Record
from hermes_xml.parsing import CAUSES, Code
from hermes_xml.parsing.causes import STEERED_CALL, Cause, remedy

Severity = Literal["doubtful", "failed", "repaired"]
"""Worst first. A doubtful call fits its schema, and so may have run with arguments that the model did not mean."""

_MOST_GROUPS = 5000
"""A model can invent names without end. Past this, a new group goes by its cause alone."""
_LEAST_CHANGE = 3
_DOUBTFUL = (*STEERED_CALL, "opener_in_value")
_NUMBER = re.compile(r"(?<=.{4})\d+")

_MENDED_BY_SETTINGS = frozenset(
    (
        *OTHER_CAUSES,
        *STEERED_CALL,
        "cut_call",
        "json_body",
        "json_call",
        "reasoning_limit",
        "surplus_call",
        "unwritable_tool",
    )
)
"""The others are the model's doing, and are for the client's code or the prompt to meet."""
_UNKNOWN = Cause(False, "A later hermes-xml has this cause.", "Upgrade hermes-xml.")


class _GroupKey(NamedTuple):
    cause: str
    tool: str | None = None
    key: str | None = None
    reason: str = ""
    """A refusal's status and message, or the server's own line, less its figures."""
    was_refused: bool = False
    """A steered call that could not run."""


@dataclass
class _Group:
    example: Incident
    count: int = 0
    turns: int = 0
    by_hour: Counter[datetime] = field(default_factory=Counter)

    def add(self, incident: Incident) -> None:
        self.count += 1
        if incident.time:
            self.by_hour[incident.time.replace(minute=0, second=0, microsecond=0)] += 1
        self.example = max(incident, self.example, key=_worth_as_example)


def summarise(records: Iterable[Record]) -> Json:
    groups: dict[_GroupKey, _Group] = {}
    turns = clean = failed = 0
    is_spoiled = False
    for record in records:
        is_spoiled |= record.spoils_total
        keys = {_add(groups, incident) for incident in record.incidents}
        if record.is_counted_turn:
            turns += 1
            clean += not keys
            failed += any(not _cause(key.cause).repaired for key in keys)
            for key in keys:
                groups[key].turns += 1
    hours = sorted({hour for group in groups.values() for hour in group.by_hour})
    counts_turns = clean > 0 and not is_spoiled  # A log that was cut down to its warnings has no clean turn.
    described = sorted((_described(key, group, hours, counts_turns) for key, group in groups.items()), key=_rank)
    first, last = (_stamp(hours[0]), _stamp(hours[-1])) if hours else (None, None)
    totals = {"turns": turns, "failed_turns": failed} if counts_turns else {"turns": None, "failed_turns": None}
    return {"first_hour": first, "last_hour": last, **totals, "groups": described}


def _add(groups: dict[_GroupKey, _Group], incident: Incident) -> _GroupKey:
    reason = _NUMBER.sub("N", incident.detail) if incident.cause in GROUPED_BY_REASON else ""
    was_refused = incident.refuse_steered and incident.cause in STEERED_CALL
    key = _GroupKey(incident.cause, incident.tool, incident.key, reason, was_refused)
    if key not in groups and len(groups) >= _MOST_GROUPS:
        key = _GroupKey(incident.cause, was_refused=was_refused)
    groups.setdefault(key, _Group(incident)).add(incident)
    return key


def _worth_as_example(incident: Incident) -> tuple[bool, datetime]:
    """The latest, and for choice one that has a capture."""
    return incident.place.endswith(".json"), incident.time or datetime.min


def _described(key: _GroupKey, group: _Group, hours: list[datetime], counts_turns: bool) -> Json:
    example, code = group.example, cast(Code, key.cause)
    cause = _cause(key.cause)
    return {
        "tool": key.tool,
        "key": key.key,
        "cause": key.cause,
        "severity": _severity(key, cause),
        "needs_setting": _needs_setting(example),
        "count": group.count,
        "turns": group.turns if counts_turns else None,
        "trend": _trend(group.by_hour, hours),
        "by_hour": {_stamp(hour): count for hour, count in sorted(group.by_hour.items())},
        "meaning": cause.meaning,
        "remedy": remedy(code, example.level, key.was_refused) if code in CAUSES else cause.remedy,
        "example": {"place": example.place, "request_id": example.request_id, "detail": example.detail},
    }


def _cause(name: str) -> Cause:
    return CAUSES.get(cast(Code, name)) or OTHER_CAUSES.get(name, _UNKNOWN)


def _needs_setting(incident: Incident) -> bool:
    """Whether the remedy is one that the server's owner can apply. With the mask off, that is often to turn it on."""
    code = cast(Code, incident.cause)
    lacks_mask = incident.level == "off" and code in CAUSES and remedy(code, "off") != remedy(code, "form")
    return lacks_mask or incident.cause in _MENDED_BY_SETTINGS


def _rank(group: Json) -> tuple[bool, bool, int, int]:
    severity = group["severity"]
    return severity != "doubtful", not group["needs_setting"], get_args(Severity).index(severity), -group["count"]


def _severity(key: _GroupKey, cause: Cause) -> Severity:
    if key.cause in _DOUBTFUL and not key.was_refused:
        return "doubtful"
    return "repaired" if cause.repaired else "failed"


def _trend(by_hour: Counter[datetime], hours: list[datetime]) -> str | None:
    """The later half of the whole report's time against the earlier. One hour shows no trend."""
    if len(hours) < 2 or not by_hour:
        return None
    middle = hours[0] + (hours[-1] - hours[0]) / 2
    earlier = sum(count for hour, count in by_hour.items() if hour < middle)
    later = sum(count for hour, count in by_hour.items() if hour > middle)
    fewer, more = sorted((earlier, later))
    if more < 2 * fewer or more - fewer < _LEAST_CHANGE:
        return "steady"
    return "rising" if later > earlier else "falling"


def _stamp(hour: datetime) -> str:
    return hour.isoformat(timespec="minutes")
