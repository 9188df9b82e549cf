"""The incidents in a server's log, which is read a line at a time. docs/metrics.md lists the lines."""

import ast
import json
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import PurePath

from hermes_xml.cli.report.incident import REFUSED_REQUEST, Incident, cause_of_cut, local_time, once_for_a_cut
from hermes_xml.grammar import LEVELS, Level
from hermes_xml.protocol.log_lines import CUT_OUTSIDE_CALL

_MARK = "hermes-xml: "
_LITERAL = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_FIELD = re.compile(rf" (\w+)=({_LITERAL}|[^\s;]+)")
_FIELDS = rf"(?P<fields>(?: \w+=(?:{_LITERAL}|[^\s;]+))*)"
_TURN = re.compile(rf"request ({_LITERAL}): ")
_ENTRY = re.compile(
    rf"(?:(?P<code>\w+) \((?:repaired|failed)\) at \d+:\d+|(?P<cut>{CUT_OUTSIDE_CALL})|and \d+ more){_FIELDS}(?:; )?"
)
_REFUSAL = re.compile(rf"/\S+ refused a request with (?P<status>\d+):{_FIELDS}")
_START = re.compile(r"version \S+ is on, at the level (\w+)\.")
_ABOUT_A_CUT = ("ending", "finish_reason", "tokens", "limit")

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_JSON_MESSAGE_KEYS = ("log", "message", "MESSAGE", "msg")
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:[.,]\d+)?(Z|[+-]\d\d:?\d\d)?")
_VLLM_TIME = re.compile(r"\b\d\d-\d\d \d\d:\d\d:\d\d")
_LEAP_YEARS_APART = 4


class LogReader:
    """`written` is when the log was last written, since vLLM's times have no year."""

    def __init__(self, name: str, written: datetime, known_captures: Container[str]) -> None:
        self.has_our_lines = False
        self._name = name
        self._written = written
        self._known_captures = known_captures
        self._level: Level | None = None

    def incidents(self, lines: Iterable[str]) -> Iterator[Incident]:
        for number, line in enumerate(lines, start=1):
            if _MARK not in line:
                continue
            prefix, _, message = _COLOUR.sub("", _plain(line)).rstrip().partition(_MARK)
            if message and not any(quote in prefix for quote in "'\""):  # Else it is inside a logged prompt.
                self.has_our_lines = True
                yield from once_for_a_cut(list(self._read(message, self._time(prefix), f"{self._name}:{number}")))

    def _read(self, message: str, time: datetime | None, place: str) -> Iterator[Incident]:
        if started := _START.match(message):
            self._level = _level(started[1])
        request_id, entries = _entries(message)
        about_all = entries[-1][1] if entries else {}
        capture = about_all.get("capture")
        if capture and PurePath(capture).name in self._known_captures:
            return
        level = _level(about_all.get("level")) or self._level
        incident = partial(Incident, time=time, place=capture or place, level=level, request_id=request_id)
        incident = partial(incident, refuse_steered="refuse_steered" in about_all)
        for cause, fields in entries:
            if cause:
                yield incident(cause=cause, tool=fields.get("tool"), key=fields.get("key"), detail=_detail(fields))

    def _time(self, prefix: str) -> datetime | None:
        if stamp := _ISO_TIME.search(prefix):
            return local_time(stamp[1] + (stamp[2] or ""))
        if stamp := _VLLM_TIME.search(prefix):
            latest = self._written + timedelta(days=1)  # The server's zone may be ahead of ours.
            years = range(latest.year, latest.year - _LEAP_YEARS_APART - 1, -1)
            times = (local_time(f"{year}-{stamp[0]}") for year in years)
            return next((time for time in times if time and time <= latest), None)
        return None


def _plain(line: str) -> str:
    """Docker's own files, and vLLM's JSON logging, hold each line in an object."""
    start = line.find("{", 0, line.find(_MARK))
    with suppress(ValueError, RecursionError):
        record = json.loads(line[start:]) if start >= 0 else {}
        for key in filter(record.__contains__, _JSON_MESSAGE_KEYS):
            stamp = _ISO_TIME.search(line[:start] + json.dumps({**record, key: None}))
            return f"{stamp[0] if stamp else ''} {record[key]}"
    return line


def _entries(message: str) -> tuple[str | None, list[tuple[str | None, dict[str, str]]]]:
    """The request's id, and each cause with its fields. The line's own fields are among the last one's."""
    if refusal := _REFUSAL.match(message):
        return None, [(REFUSED_REQUEST, {"status": refusal["status"], **_fields(refusal)})]
    turn = _TURN.match(message)
    position, entries = turn.end() if turn else 0, []
    while entry := _ENTRY.match(message, position):
        fields = _fields(entry)
        entries.append((cause_of_cut(fields.get("finish_reason")) if entry["cut"] else entry["code"], fields))
        position = entry.end()
    return turn and _unquoted(turn[1]), entries


def _fields(match: re.Match[str]) -> dict[str, str]:
    return {name: _unquoted(value) for name, value in _FIELD.findall(match["fields"])}


def _unquoted(value: str) -> str:
    if not value.startswith(("'", '"')):
        return value
    with suppress(ValueError, SyntaxError):  # The line may have been cut short.
        return str(ast.literal_eval(value)) if "\\" in value else value[1:-1]
    return value


def _detail(fields: dict[str, str]) -> str:
    if "status" in fields:
        return f"{fields['status']}: {fields.get('reason', '')}"
    about_cut = " ".join(f"{name}={fields[name]}" for name in _ABOUT_A_CUT if name in fields)
    return about_cut or (f"expected {fields['expected']}" if "expected" in fields else "")


def _level(name: str | None) -> Level | None:
    return next((level for level in LEVELS if level == name), None)
