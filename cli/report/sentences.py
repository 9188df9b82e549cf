"""Logs that were written before events were JSON. Each of their sentences is restated as an event."""

import ast
import re
from contextlib import suppress

from hermes_xml.cli.json_types import Json
from hermes_xml.protocol.capture import UNFINISHED
from hermes_xml.protocol.log_lines import REFUSAL_EVENT, TURN_EVENT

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


def starts_like_an_event(message: str) -> bool:
    return any(message.startswith(start) or start.startswith(message) for start in _STARTS)


def as_event(message: str) -> Json:
    """Raises ValueError unless the whole of it can be read."""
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
