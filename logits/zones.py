"""Where a turn stands, read from the bytes of its tokens: in the reasoning or past it, and in a call or not.

The reasoning ends by the parser's own rule. A call is known only roughly: by a whole head, and by its closers.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex

from hermes_xml.grammar.format.markup import MAX_NAME_LENGTH
from hermes_xml.grammar.format.reasoning import MAX_SPAN, is_quoted
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER, THINK

_THINK_OPEN, _THINK_CLOSE = THINK.open.encode(), THINK.close.encode()
_SPACE = r"\s{0,8}"
# Only a whole head tells a call from a mention of its tags.
_NAME = rf"{FUNCTION.open}[^>\n]{{1,{MAX_NAME_LENGTH}}}>\n{_SPACE}"
_BODY = rf"{PARAMETER.stem}|{FUNCTION.close}{_SPACE}{CALL.close}"
_HEAD = re.compile(f"{FUNCTION.open}[^>\n]+>".encode())
_CALL_START = re.compile(f"{_NAME}(?={_BODY})".encode())
_UNFINISHED_TAG = regex.compile(rf"(?:(?:{CALL.open}{_SPACE})?{_NAME}(?:{_BODY})|{THINK.close})\Z".encode())
_CLOSERS = f"(?:{FUNCTION.close}|{PARAMETER.close}){_SPACE}{CALL.close}"
_CALL_ENDS = (
    rf"(?<=\n){_CLOSERS}",
    rf"{_CLOSERS}(?=\n)",  # In the middle of a line, a value may be quoting them.
    rf"{PARAMETER.close}{_SPACE}{FUNCTION.close}(?={_SPACE}\n[^\s<])",  # Prose follows a call that has no wrapper.
    rf"(?<=>\n){FUNCTION.close}(?={_SPACE}(?:{FUNCTION.open}|{CALL.open}))",  # Or another call does.
)
_CALL_END = re.compile(f"(?=</)(?:{'|'.join(_CALL_ENDS)})".encode())
_UNFINISHED_CHARACTER = re.compile(rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z")

_LONGEST_HEAD = MAX_NAME_LENGTH + 64
_LONGEST_END = 48
_SPAN_BYTES = 4 * MAX_SPAN


class Zone(NamedTuple):
    """A stretch of a turn. Offsets count bytes."""

    part: Literal["start", "reasoning", "answer"]
    """At the `start`, the model may yet open its reasoning."""
    start: int = 0
    is_call: bool = False
    follows_call: bool = False
    quoted_calls: int = 0
    """How many calls a value has begun to quote, and not ended."""
    last_quote: int = 0
    """Just past the start or the end of the last of those."""

    def is_same_stretch(self, other: "Zone") -> bool:
        return (self.part, self.start, self.is_call) == (other.part, other.start, other.is_call)


def zones_after(zone: Zone, text: bytearray, read: int) -> Iterator[Zone]:
    """Each zone that begins after `zone`, which was the last of the first `read` bytes."""
    while following := _next_zone(zone, text, read):
        yield (zone := following)


def _next_zone(zone: Zone, text: bytearray, read: int) -> Zone | None:
    if zone.part == "start":
        first = bytes(text.lstrip()[: len(_THINK_OPEN)])
        if first == _THINK_OPEN:
            return Zone("reasoning", text.index(_THINK_OPEN) + len(_THINK_OPEN))
        return None if _THINK_OPEN.startswith(first) else Zone("answer")
    end = _end_of_reasoning(text, max(zone.start, read - _SPAN_BYTES)) if zone.part == "reasoning" else None
    start, stop = max(zone.start + zone.is_call, zone.last_quote), len(text) if end is None else end
    head = _search(_CALL_START, b"<f", text, max(start, read - _LONGEST_HEAD), stop)
    closers = _search(_CALL_END, b"</", text, max(start, read - _LONGEST_END), stop) if zone.is_call else None
    if closers and not (head and head.start() < closers.start()):
        if zone.quoted_calls:
            return zone._replace(quoted_calls=zone.quoted_calls - 1, last_quote=closers.end())
        return Zone(zone.part, closers.end(), follows_call=True)
    if head and zone.is_call:
        return zone._replace(quoted_calls=zone.quoted_calls + 1, last_quote=head.end())
    if head:
        return Zone(zone.part, head.start(), is_call=True)
    return None if end is None else Zone("answer", end)


def _search(pattern: re.Pattern[bytes], first: bytes, text: bytearray, start: int, stop: int) -> re.Match[bytes] | None:
    """A regular expression is slow to find that there is no tag, so this looks for its `first` bytes."""
    found = text.find(first, start, stop)
    return pattern.search(text, found, stop) if found >= 0 else None


def has_named_a_tool(zone: Zone, text: bytearray) -> bool:
    """Whether a call has begun. One with no parameter is whole as soon as it is known to be one."""
    return zone.is_call or _HEAD.search(text, max(zone.start, len(text) - _LONGEST_HEAD)) is not None


def _end_of_reasoning(text: bytearray, start: int) -> int | None:
    while (closer := text.find(_THINK_CLOSE, start)) >= 0:
        start = closer + len(_THINK_CLOSE)
        if not (quoted := _is_quoted_at(text, closer)):
            return None if quoted is None else start
    return None


def _is_quoted_at(text: bytearray, closer: int) -> bool | None:
    end = closer + len(_THINK_CLOSE)
    before, after = text[max(0, closer - _SPAN_BYTES) : closer], text[end : end + _SPAN_BYTES]
    return is_quoted(before.decode(errors="ignore"), after.decode(errors="ignore"), is_last=False)


def ends_in_tag(text: bytearray) -> bool:
    """Whether the model may be in the middle of opening a call, or of closing the reasoning itself."""
    closer = text.rfind(_THINK_CLOSE, max(0, len(text) - _SPAN_BYTES))
    if closer >= 0 and _is_quoted_at(text, closer) is None:
        return True
    unfinished = _UNFINISHED_TAG.search(bytes(text[-_LONGEST_HEAD:]), partial=True)
    return bool(unfinished and unfinished[0])


def ends_in_character(text: bytearray) -> bool:
    return _UNFINISHED_CHARACTER.search(text[-3:]) is not None
