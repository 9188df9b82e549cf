"""The strict reading of a raw value: the one that the mask makes, from the same lists in `markup.py`.

A value that reaches its exact closer is read as written, whatever tags it holds. Two things still part it:

- a line that is only an opener, as `<parameter days>`, of a declared key that the call gives nowhere else;
- the end of this value or call, and then an opener with no key or another call.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hermes_xml.grammar.format.markup import CALL_OPENERS, GLUED_OPENERS, VALUE_EXCLUDES
from hermes_xml.grammar.format.tags import CALL, CALL_END, FUNCTION, PARAMETER
from hermes_xml.parsing.call import Call
from hermes_xml.parsing.cursor import AnyOf, Cursor, Reads
from hermes_xml.parsing.tags import MAX_TAG, Kind, classify, read_tag

_CLOSER_LINE = f"\n{PARAMETER.close}"
_OPENER_LINE = f"\n{PARAMETER.open}"
_MARKS = AnyOf(*VALUE_EXCLUDES, *GLUED_OPENERS, *CALL_OPENERS)
_OPENER_OR_END = AnyOf(
    _OPENER_LINE, CALL_END, FUNCTION.close + CALL.close, f"\n{CALL.close}", f"\n{FUNCTION.open}", f">{FUNCTION.open}"
)

# A tag at the start of a line, or next after a closer.
_TAG_APART = re.compile(
    rf"(?:(?P<closer>{PARAMETER.close}\s{{0,64}})|^[ \t]*)(?=(?P<tag>(?:<|{PARAMETER.name}=).{{0,{MAX_TAG}}}))",
    re.MULTILINE,
)
_ELEMENT = re.compile(r"</?([\w-]+)")
_XML_OPENER = re.compile(r"""<[\w-]+(?: +\w+ ?= ?["']|>)""")

_CALL_OPENER = re.compile(rf"{CALL.open}|<(?:{FUNCTION.any_spelling})\b")
_CALL_CLOSER = rf"</(?:{FUNCTION.any_spelling}|{CALL.any_spelling})>"
# A closer that is quoted or stands in a sentence ends no call.
_END_OF_CALL = re.compile(rf"(?:\n|{PARAMETER.close}|{FUNCTION.close})[ \t]*{_CALL_CLOSER}")
_NAMED = r"[^<>\n]{2,300}>"
_NEXT_CALL = re.compile(
    rf"{_CALL_CLOSER}[^<]*(?:{CALL.open}\s*)?"
    rf"<(?:{FUNCTION.any_spelling})\b{_NAMED}>?\s*<(?:{PARAMETER.any_spelling})\b<?{_NAMED}"
)


class _Opener(NamedTuple):
    """A parameter's opener inside a value."""

    key: str
    offset: int
    is_alone: bool
    """It is a whole line."""
    follows_closer: bool

    @property
    def begins_nameless_value(self) -> bool:
        return self.is_alone and self.follows_closer and not self.key


def strict_end(cursor: Cursor, call: Call, key: str) -> Reads[int | None]:
    """Read from the start of `key`'s value. Returns the offset at which it ends, if the strict reading holds."""
    start = cursor.offset
    end = yield from _exact_closer(cursor)
    if end is None:
        return None
    text = cursor.source.slice(start, end)
    openers = list(_unclosed_openers(text))
    if _runs_into_another_call(text) or any(opener.begins_nameless_value for opener in openers):
        return None
    openers = [opener for opener in openers if call.lacks(opener.key)]
    given_later = (yield from _later_keys(cursor)) if openers else set()
    openers = [opener for opener in openers if opener.key not in given_later]
    if any(opener.is_alone for opener in openers):
        return None
    if openers:
        call.note("opener_in_value", start + openers[0].offset, "an opener on a line of its own", key)
    return end


def _exact_closer(cursor: Cursor) -> Reads[int | None]:
    """The offset of the value's closer, unless a string that no value can hold comes first."""
    quotes_call = False
    while mark := (yield from cursor.skip_to(_MARKS)):
        if mark == _CLOSER_LINE:
            return cursor.offset
        if mark in VALUE_EXCLUDES:
            # After a quoted call, only the value's own closer can stand glued before the next tag.
            glued = cursor.offset - len(PARAMETER.close)
            return glued if quotes_call and cursor.since(glued) == PARAMETER.close else None
        if mark in GLUED_OPENERS and not quotes_call:
            return None
        quotes_call = True
        cursor.advance(1)
    return None


def _runs_into_another_call(text: str) -> bool:
    """Whether the text ends a call that it did not open, and then opens one with a parameter."""
    opener = _CALL_OPENER.search(text)
    if opener is None or not _END_OF_CALL.search(text, 0, opener.start()):
        return False
    return _NEXT_CALL.search(text) is not None


def _unclosed_openers(text: str) -> Iterator[_Opener]:
    """The openers that stand apart. One that the text closes is none, unless it is drift on a line alone."""
    last_closers = {match[1]: match.start() for match in _ELEMENT.finditer(text) if match[0].startswith("</")}
    for match in _TAG_APART.finditer(text):
        line, offset = match["tag"], match.end()
        tag = classify(line.partition(">")[0] + (">" if ">" in line else "\n"))
        if tag is None or not (tag.opens(Kind.PARAMETER) or tag.is_keyless):
            continue
        element = _ELEMENT.match(line)
        is_closed = element is not None and last_closers.get(element[1], -1) > offset
        is_alone = text[offset - 1 : offset] in ("", "\n") and not line[tag.length :].strip("> \t\r")
        if is_closed and (_XML_OPENER.match(line) or not is_alone):
            continue
        yield _Opener("" if tag.is_keyless else tag.name, offset, is_alone, match["closer"] is not None)


def _later_keys(cursor: Cursor) -> Reads[set[str]]:
    """The keys that the rest of the call gives in the strict form."""
    keys = set()
    while (yield from cursor.skip_to(_OPENER_OR_END)) == _OPENER_LINE:
        cursor.advance(1)
        if tag := (yield from read_tag(cursor)):
            keys.add(tag.written or tag.name)
    return keys
