"""Where a turn stands, read from the bytes of its tokens: in the reasoning, in a call there, or past it.

This is no parser. Where it takes prose for a call, the reasoning is only closed somewhat later.
"""

import re
from typing import Literal

from hermes_xml.grammar.format.markup import PROSE_EXCLUDES, THINK_QUOTES
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER, THINK

Zone = Literal["start", "prose", "call", "after_call", "answer"]
"""`start`: the model may yet open its reasoning. `after_call`: only white space has followed a call in the reasoning,
so another may come, or the turn may end on it."""

_KEPT_BYTES = 32
_THINK_OPEN = THINK.open.encode()
_THINK_CLOSE = re.compile(THINK.close.encode())
# A function's opener in the middle of a line is a mention.
_CALL_OPENERS = [*(text for text in PROSE_EXCLUDES if text.startswith(CALL.open)), f"\n{FUNCTION.open}"]
_CALL_BOUNDARY = re.compile(
    (
        f"(?P<start>{'|'.join(map(re.escape, _CALL_OPENERS))})"
        rf"|(?:{FUNCTION.close}|{PARAMETER.close})\s{{0,8}}{CALL.close}"
    ).encode()
)
_QUOTES = [(opening.encode(), closing.encode()) for opening, closing in THINK_QUOTES]
_LONGEST_CLOSING_QUOTE = max(len(closing) for _, closing in _QUOTES)
_TAG_STARTS = tuple(
    {tag[:size].encode() for tag in (CALL.open, FUNCTION.open, THINK.close) for size in range(1, len(tag) + 1)}
)
_UNFINISHED_CHARACTER = re.compile(rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z")


def advance(zone: Zone, tail: bytes, piece: bytes) -> tuple[Zone, bytes]:
    """The zone after one more token, and the new tail: the last bytes, in which a tag may have begun."""
    text = tail + piece
    if zone == "start":
        return _after_start(text.lstrip())
    plain = piece
    if b"<" in text:
        if _ends_reasoning(text, len(tail)):
            return "answer", b""
        for boundary in _CALL_BOUNDARY.finditer(text):
            if boundary.end() > len(tail) and (boundary["start"] or zone == "call"):
                zone = "call" if boundary["start"] else "after_call"
                plain = text[boundary.end() :]
    if zone == "after_call" and plain.strip() and not ends_in_tag(text):
        zone = "prose"
    return zone, text[-_KEPT_BYTES:]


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
    return tail.endswith(_TAG_STARTS)


def ends_in_character(tail: bytes) -> bool:
    return _UNFINISHED_CHARACTER.search(tail[-3:]) is not None
