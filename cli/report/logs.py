"""The incidents in a server's log, which is read a line at a time. docs/metrics.md lists the lines."""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import PurePath

from hermes_xml.cli.client.completion import MALFORMED
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.report.incidents import SERVER_ERROR, SERVER_WARNING, Incident, Record, incidents_in, local_time
from hermes_xml.protocol.capture import UNFINISHED
from hermes_xml.protocol.log_lines import MARK, REFUSAL_EVENT, TURN_EVENT

_NAME = MARK.strip()
_LOG_LEVEL = re.compile(r"\b(DEBUG|INFO|WARNING|ERROR|CRITICAL)\b", re.IGNORECASE)
_CAUSES = {"WARNING": SERVER_WARNING, "ERROR": SERVER_ERROR, "CRITICAL": SERVER_ERROR}

_MARGIN = " │"
_UNREAD = Record([], spoils_total=True)

_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_JOURNAL_BYTES = re.compile(r'("MESSAGE" ?: ?)(\[[\d, ]+\])')
"""journalctl writes a message so if it holds a control character."""
_REFUSAL_TO_START = re.compile(r"""hermes-xml(?<!["']hermes-xml) (?=refuses to start)""")
"""It is an exception's message. The quoted one is a traceback's line of source."""
_REQUEST_LOG = re.compile(r"\bprompt: |Received request |Generated response |JSON body|request \{|Messages Response: ")
"""vLLM's lines that quote a request or a reply, which may hold anything."""
_JSON_MESSAGE_KEYS = ("log", "message", "MESSAGE", "msg")
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:[.,]\d+)?(Z|[+-]\d\d:?\d\d)?")
_VLLM_TIME = re.compile(r"\b\d\d-\d\d \d\d:\d\d:\d\d")
_LEAP_YEARS_APART = 4

# The sentences of logs that were written before events were JSON.
_LITERAL = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"""{_LITERAL}|[^\s;'"]+"""
_FIELD = re.compile(rf" (\w+)=({_VALUE})")
_FIELDS = rf"(?P<fields>(?: \w+=(?:{_VALUE}))*)"
_TURN = re.compile(rf"request ({_LITERAL}): ")
_ENTRY = re.compile(
    rf"(?:(?P<code>\w+) \((?:repaired|failed)\) at \d+:\d+|a turn was cut outside a call:|and \d+ more){_FIELDS}(?:; )?"
)
_REFUSAL = re.compile(rf"/\S+ refused a request with (?P<status>\d+):{_FIELDS}")
_STARTS = ("request ", "/v1/")


class LogReader:
    """`written` is when the log was last written, since vLLM's times have no year."""

    def __init__(self, name: str, written: datetime) -> None:
        self.has_our_lines = False
        self.unread = 0
        """Lines of ours that say nothing that can be read, as when a terminal has wrapped them."""
        self._name = name
        self._written = written

    def records(self, lines: Iterable[str]) -> Iterator[Record]:
        last_end, number = "", 1
        for raw in lines:
            line = _with_plain_name(raw)
            is_name_wrapped = _NAME in last_end + line.lstrip(_MARGIN)[: len(_NAME) - 1]
            last_end = line.rstrip()[1 - len(_NAME) :]
            record = self._read(line, number) if _NAME in line else _UNREAD if is_name_wrapped else None
            number += raw.endswith("\n")  # A progress bar's carriage returns start no line for an editor.
            if record:
                self.has_our_lines = True
                self.unread += record is _UNREAD
                yield record

    def _read(self, line: str, number: int) -> Record | None:
        before, name, message = _unwrapped(line).partition(_NAME)
        prefix = before.rpartition("\r")[2]
        if not name or _REQUEST_LOG.search(prefix):
            return None
        if any(quote in prefix for quote in "'\""):  # A log shipper has wrapped it in a form that we do not know.
            return _UNREAD
        try:
            return _record(prefix, message.strip(), Incident(self._time(prefix), f"{self._name}:{number}"))
        except MALFORMED:
            return _UNREAD

    def _time(self, prefix: str) -> datetime | None:
        if stamp := _ISO_TIME.search(prefix):
            return local_time(stamp[1] + (stamp[2] or ""))
        if stamp := _VLLM_TIME.search(prefix):
            latest = self._written + timedelta(days=1)  # The server's zone may be ahead of ours.
            years = range(latest.year, latest.year - _LEAP_YEARS_APART - 1, -1)
            times = (local_time(f"{year}-{stamp[0]}") for year in years)
            return next((time for time in times if time and time <= latest), None)
        return None


def _with_plain_name(line: str) -> str:
    """The line, such that it holds `hermes-xml:` if it is ours."""
    with suppress(ValueError):
        line = _JOURNAL_BYTES.sub(lambda match: match[1] + json.dumps(_decoded(match[2])), line)
    return _REFUSAL_TO_START.sub(f"ERROR {MARK}it ", _TERMINAL_CODE.sub("", line))


def _decoded(numbers: str) -> str:
    return bytes(json.loads(numbers)).decode(errors="replace")


def _unwrapped(line: str) -> str:
    """Docker's own files, and vLLM's JSON logging, hold each line in an object."""
    start = line.find("{", 0, line.find(_NAME))
    with suppress(ValueError, RecursionError):
        record = json.loads(line[start:]) if start >= 0 else {}
        for key in filter(record.__contains__, _JSON_MESSAGE_KEYS):
            about = line[:start] + json.dumps({**record, key: None})
            found = filter(None, (_ISO_TIME.search(about), _LOG_LEVEL.search(about)))
            message = _TERMINAL_CODE.sub("", str(record[key]))  # JSON hid these from the line's own cleaning.
            return " ".join([*(match[0] for match in found), message])
    return line


def _record(prefix: str, message: str, seen: Incident) -> Record:
    if message.startswith("{"):
        event = json.loads(message)
        return _event_record(event, seen)._replace(is_counted_turn=event["event"] == TURN_EVENT)
    if _starts_like_a_sentence(message):
        return _event_record(_sentence_as_event(message), seen)._replace(spoils_total=True)
    cause = _CAUSES.get(_LOG_LEVEL.findall(prefix)[-1].upper())
    return Record([seen._replace(cause=cause, detail=message)] if cause else [])


def _event_record(event: Json, seen: Incident) -> Record:
    capture = event.get("capture")
    incidents = incidents_in(event, seen._replace(place=capture or seen.place))
    return Record(list(incidents), capture=capture and PurePath(capture).name)


def _starts_like_a_sentence(message: str) -> bool:
    return any(message.startswith(start) or start.startswith(message) for start in _STARTS)


def _sentence_as_event(message: str) -> Json:
    """A sentence from before events were JSON, as an event. Raises ValueError unless all of it can be read."""
    if refusal := _REFUSAL.fullmatch(message):
        return {**_fields(refusal), "event": REFUSAL_EVENT, "status": refusal["status"]}
    turn = _TURN.match(message)
    position = turn.end() if turn else 0
    problems: list[Json] = []
    about_all: Json = {}
    while entry := _ENTRY.match(message, position):
        about_all |= _fields(entry)
        problems += [{**_fields(entry), "code": entry["code"]}] if entry["code"] else []
        position = entry.end()
    has_cause = problems or about_all.get("finish_reason") in UNFINISHED
    if turn is None or position < len(message) or not has_cause:
        raise ValueError("the line is cut short")
    return {**about_all, "event": TURN_EVENT, "request": _unquoted(turn[1]), "problems": problems}


def _fields(match: re.Match[str]) -> dict[str, str]:
    return {name: _unquoted(value) for name, value in _FIELD.findall(match["fields"])}


def _unquoted(value: str) -> str:
    if not value.startswith(("'", '"')):
        return value
    with suppress(ValueError, SyntaxError):
        return str(ast.literal_eval(value)) if "\\" in value else value[1:-1]
    return value
