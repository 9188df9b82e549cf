"""Where a turn stands, read from the bytes of its tokens: in the reasoning, in a call there, or past it.

This is no parser. Where it takes prose for a call, a close waits, and a loop must be an exact one.
"""

import re
from typing import Literal

import regex

from hermes_xml.grammar.format.markup import MAX_NAME_LENGTH, THINK_QUOTES
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER, THINK

Zone = Literal["start", "prose", "call", "after_call", "answer"]
"""`start`: the model may yet open its reasoning. `after_call`: only white space has followed a call in the reasoning,
so another may come, or the turn may end on it."""

_KEPT_BYTES = 48
_THINK_OPEN = THINK.open.encode()
_THINK_CLOSE = re.compile(THINK.close.encode())
_SPACE = r"\s{0,8}"
# Only a whole head tells a call from a mention of its tags.
_HEAD = (
    rf"(?:{CALL.open}{_SPACE})?{FUNCTION.open}[^>\n]{{1,{MAX_NAME_LENGTH}}}>\n{_SPACE}"
    rf"(?:{PARAMETER.open}|{FUNCTION.close}{_SPACE}{CALL.close})"
)
_CALL_START = re.compile(_HEAD.encode())
_UNFINISHED_TAG = regex.compile(rf"(?:{_HEAD}|{THINK.close})\Z".encode())
_CLOSERS = f"(?:{FUNCTION.close}|{PARAMETER.close}){_SPACE}{CALL.close}"
_CALL_ENDS = (
    rf"\n{_CLOSERS}",
    rf"{_CLOSERS}\n",  # In the middle of a line, a value may be quoting them.
    rf"{PARAMETER.close}{_SPACE}{FUNCTION.close}{_SPACE}\n[^\s<]",  # Prose follows a call that has no wrapper.
)
_CALL_END = re.compile("|".join(_CALL_ENDS).encode())
_QUOTES = [(opening.encode(), closing.encode()) for opening, closing in THINK_QUOTES]
_LONGEST_CLOSING_QUOTE = max(len(closing) for _, closing in _QUOTES)
_UNFINISHED_CHARACTER = re.compile(rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z")


def advance(zone: Zone, tail: bytes, piece: bytes) -> tuple[Zone, bytes]:
    """The zone after one more token, and the new tail: the last bytes, in which a tag may have begun."""
    text = tail + piece
    if zone == "start":
        return _after_start(text.lstrip())
    if b"<" not in text:
        return ("prose" if zone == "after_call" and piece.strip() else zone), text[-_KEPT_BYTES:]
    if _ends_reasoning(text, len(tail)):
        return "answer", b""
    plain = piece
    if _new_match(_CALL_START, text, len(tail)):
        zone = "call"
    if zone == "call" and (end := _new_match(_CALL_END, text, len(tail))):
        zone, plain = "after_call", text[end.end() :]
    tag = _unfinished_tag(text)
    if zone == "after_call" and plain.strip() and not tag:
        zone = "prose"
    return zone, text[-max(_KEPT_BYTES, len(tag)) :]


def _new_match(pattern: re.Pattern[bytes], text: bytes, read: int) -> re.Match[bytes] | None:
    return next((match for match in pattern.finditer(text) if match.end() > read), None)


def _unfinished_tag(text: bytes) -> bytes:
    match = _UNFINISHED_TAG.search(text, partial=True)
    return match[0] if match else b""


def _after_start(text: bytes) -> tuple[Zone, bytes]:
    if text.startswith(_THINK_OPEN):
        return "prose", text[-_KEPT_BYTES:]
    return ("start" if _THINK_OPEN.startswith(text) else "answer"), text


def _ends_reasoning(text: bytes, read: int) -> bool:
    """Whether a closer proves not to be quoted. The first `read` bytes have been asked about before."""
    for closer in _THINK_CLOSE.finditer(text):
        if closer.end() + _LONGEST_CLOSING_QUOTE <= read:
            continue
        before, after = text[: closer.start()], text[closer.end() :]
        closings = (closing for opening, closing in _QUOTES if before.endswith(opening))
        if not any(closing.startswith(after[: len(closing)]) for closing in closings):
            return True
    return False


def ends_in_tag(tail: bytes) -> bool:
    """Whether the model may be in the middle of opening a call, or of closing the reasoning itself."""
    return bool(_unfinished_tag(tail))


def ends_in_character(tail: bytes) -> bool:
    return _UNFINISHED_CHARACTER.search(tail[-3:]) is not None
