"""Find where a raw value ends. The format has no escape, so a tag in a value is markup only by what surrounds it.

- A closer ends the value if the call's next tag follows it.
- A drifted opener is the call's next tag only if it names a declared key that is not yet given.
- A closer that matches an opener inside the value is text.
- Where the call may have ended without the value's closer, the rest is held back. It is text if that closer comes.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from hermes_xml.parsing.call import Call
from hermes_xml.parsing.cursor import INDENT, WHITE_SPACE, Cursor, Reads
from hermes_xml.parsing.tags import MAX_TAG, Kind, Tag, ends_in_tag, peek_tag, read_tag
from hermes_xml.parsing.value import Value

# Where a tag may begin, or the text so far does not yet show.
_STOP = re.compile(r"\n(?=[ \t]*(?:[</]|para|p?a?r?\Z))|<(?=[/\\]|para|p?a?r?\Z)")
_CRLF_STOP = re.compile(rf"\r(?=\n|\Z)|{_STOP.pattern}")
_SPACED_STOP = re.compile(rf" (?=<|\Z)|{_STOP.pattern}")
_BARE_LINE = re.compile(r"\n[ \t]{0,64}\Z")
_ELEMENT = re.compile(r"<(/?)([A-Za-z_][\w.-]*)(?:[ =][^<>\n]*)?(?<!/)>")
_LINE_END = re.compile("\n")
_WORD = re.compile(r"[\w.-]+")
_LABEL = re.compile(r"""(?<![\w.-])([\w.-]+)["' ]*[>=:]""")
_GARBLED_CLOSER = re.compile(r"(?:[</\\] ?parameter\b[^\s]*|\bparameter>+)\s*\Z")
_ANY_TEXT = re.compile(r"[^<]*")
_EXTRA_BRACKETS = re.compile(r">*")
_MAX_DOUBLED = 4


class Ending(Enum):
    WHOLE = auto()
    CUT = auto()
    UNREADABLE = auto()


class _Place(NamedTuple):
    """A tag in the value. The value would end at `end`, before the line break that leads the tag."""

    end: int
    lead: str
    tag: Tag
    on_first_line: bool

    @property
    def start(self) -> int:
        return self.end + len(self.lead)

    @property
    def starts_line(self) -> bool:
        return self.lead in ("\n", "\r\n")


class _Verdict(Enum):
    TEXT = auto()
    END = auto()
    CALL_MAY_END = auto()
    CHILD_MAY_BEGIN = auto()
    NEW_CALL = auto()


class ValueReader:
    """Reads from just after an opener to just after the value's closer, or to the tag that stands in for one."""

    def __init__(self, cursor: Cursor, call: Call, key: str, opener: Tag, spaced: bool) -> None:
        """`spaced` says that one space stood before the opener, where the format has a line break."""
        self._cursor = cursor
        self._call = call
        self._key = key
        self._opener = opener
        self._value = Value(call, key)
        self._inline = self._crlf = False
        self._spaced = spaced
        self._start = self._fed = self._counted = cursor.offset
        self._unclosed: dict[str, int] = {}
        self._call_end: _Place | None = None
        self._child: _Place | None = None
        self._needs_closer = False

    def read(self) -> Reads[Ending]:
        cursor = self._cursor
        yield from self._line_break()
        if not self._inline and (yield from cursor.take(f"<parameter={self._key}>\n")):
            self._call.note("extra_tag", self._call.given[self._key], "the value", self._key)
        self._start = self._fed = self._counted = cursor.offset
        stop = _CRLF_STOP if self._crlf else _SPACED_STOP if self._spaced else _STOP
        while True:
            if cursor.offset > self._start and not (yield from self._text(stop)):
                return self._at_end()
            if (place := (yield from self._place())) is None:
                if not (yield from cursor.peek()) and cursor.offset == self._start:
                    return Ending.CUT
                continue
            after_tag = cursor.offset
            verdict = yield from self._judge(place)
            if verdict is _Verdict.END or (verdict is _Verdict.CALL_MAY_END and not cursor.may_reread):
                return self._end(place)
            if verdict is _Verdict.NEW_CALL:
                if self._call_end:
                    return self._end(self._call_end)
                yield from self._quoted_call()
                continue
            if verdict is _Verdict.CALL_MAY_END and not self._needs_closer:
                self._call_end = self._call_end or place
            if verdict is _Verdict.CHILD_MAY_BEGIN and cursor.may_reread:
                self._child = self._child or place
            # A lost bracket leaves the next tag inside this one.
            cursor.seek(after_tag if place.tag.closes or place.tag.exact else place.start + 1)

    def _line_break(self) -> Reads[None]:
        cursor, start = self._cursor, self._cursor.offset
        if (yield from cursor.take("\n")):
            self._spaced = False
            return
        brackets = yield from cursor.skip(_EXTRA_BRACKETS)
        yield from cursor.skip(INDENT)
        self._crlf = yield from cursor.take("\r\n")
        self._inline = not self._crlf and not (yield from cursor.take("\n"))
        if self._inline:
            nested = "<" in cursor.source.slice(start - self._opener.length + 1, start)
            cursor.seek(start + bool(brackets and nested))
        self._spaced = self._spaced and self._inline and (yield from cursor.take(" "))
        self._call.note("layout", start, "a line break after the tag", self._key)

    def _text(self, stop: re.Pattern[str]) -> Reads[bool]:
        """Pass on the text up to the next place where a tag may begin. Returns False at the end of the text."""
        cursor = self._cursor
        held = self._call_end or self._child
        if not held:
            self._feed_to(cursor.offset)
        while True:
            match = stop.search(cursor.window, cursor.index)
            end = match.start() if match else len(cursor.window)
            if not held and end > cursor.index:
                self._value.feed(cursor.window[cursor.index : end])
                self._fed += end - cursor.index
            cursor.index = end
            # Most lines begin with no tag, and waiting to see is cheaper than trying each kind.
            if cursor.ended or (match and not _BARE_LINE.match(cursor.window, end)):
                return match is not None
            yield

    def _feed_to(self, offset: int) -> None:
        if offset > self._fed:
            self._value.feed(self._cursor.source.slice(self._fed, offset))
            self._fed = offset

    def _place(self) -> Reads[_Place | None]:
        """Read the tag that may come next. If none does, read at least one character."""
        cursor, end = self._cursor, self._cursor.offset
        lead = ""
        for line_break in ("\r\n", "\n") if self._crlf else (" ", "\n") if self._spaced else ("\n",):
            if not lead and (yield from cursor.take(line_break)):
                lead = line_break if line_break == " " else line_break + (yield from cursor.skip(INDENT))
        on_first_line = end == self._start and not lead
        if on_first_line and not self._inline:
            lead = yield from cursor.skip(INDENT)
        begins: tuple[str, ...] = ("<", "/parameter>", "parameter=")
        if not (lead or on_first_line):
            begins = () if self._value.in_json_string else ("</", "<\\", "<parameter")
        for text in begins:
            if (yield from cursor.sees(text)) and (tag := (yield from read_tag(cursor))):
                return _Place(end, lead, tag, on_first_line)
        if not lead and (yield from cursor.peek()):
            cursor.index += 1
        return None

    def _judge(self, place: _Place) -> Reads[_Verdict]:
        tag = place.tag
        if self._closes_value(tag):
            return (yield from self._judge_closer(place))
        if tag.closes:
            return (yield from self._judge_call_closer(place)) if tag.kind is not Kind.CHILD else _Verdict.TEXT
        lacking = self._call.lacks(tag.name_among(self._call.declared))
        on_own_line = bool(place.lead) or place.on_first_line
        if tag.kind is Kind.PARAMETER:
            if tag.exact and place.starts_line:
                return _Verdict.END
            return _Verdict.END if lacking and (on_own_line or self._inline) else _Verdict.TEXT
        if tag.kind is Kind.CHILD and lacking and on_own_line:
            return _Verdict.CHILD_MAY_BEGIN
        if tag.kind is Kind.FUNCTION and (self._call_end or (tag.exact and on_own_line)):
            return (yield from self._judge_function())
        return _Verdict.TEXT

    def _closes_value(self, tag: Tag) -> bool:
        if tag.exact and self._opener.kind is not Kind.CHILD:  # a key may be called "function"
            return tag.ends(Kind.PARAMETER)
        if not tag.closes:  # the slash may be lost
            return tag.kind is Kind.CHILD and tag.name == "parameter"
        return tag.kind is Kind.PARAMETER or tag.name == self._key

    def _is_proper(self, tag: Tag) -> bool:
        return tag.name == self._key if self._opener.kind is Kind.CHILD else tag.exact and tag.kind is Kind.PARAMETER

    def _judge_closer(self, place: _Place) -> Reads[_Verdict]:
        cursor, tag = self._cursor, place.tag
        matched = self._is_unclosed(tag.name, place.start)
        # Only such a closer cannot be part of a string in the strict form.
        certain = not self._value.is_free_text or (
            self._is_proper(tag) and (place.starts_line or self._inline or self._opener.kind is Kind.CHILD)
        )
        yield from cursor.skip(_EXTRA_BRACKETS)
        for _ in range(_MAX_DOUBLED):
            gap = yield from cursor.skip(WHITE_SPACE)
            next_line = cursor.offset
            following = yield from read_tag(cursor, self._call.name)
            if following is None or not following.closes:
                break
            if not (self._closes_value(following) or following.wraps_arguments):
                break
            if matched or (not certain and following.exact and gap.endswith("\n")):
                return _Verdict.TEXT
        verdict = (yield from self._judge_following(place, following, gap, certain, matched)) if following else None
        if verdict is not None:
            return verdict
        cursor.seek(next_line)
        return (yield from self._judge_stray_closer(place)) if certain and not matched else _Verdict.TEXT

    def _judge_following(
        self, place: _Place, following: Tag, gap: str, certain: bool, matched: bool
    ) -> Reads[_Verdict | None]:
        """Judge a closer by the tag after it; None if that is no tag of the call."""
        if following.closes:
            if following.kind not in (Kind.FUNCTION, Kind.CALL):
                return None
            nested = matched and self._is_unclosed("function", place.start)
            if certain and (not nested or (following.kind is Kind.CALL and place.starts_line)):
                return _Verdict.END
            verdict = yield from self._judge_call_closer(place, following, gap, matched)
            return _Verdict.CALL_MAY_END if verdict is _Verdict.TEXT and certain and place.starts_line else verdict
        if following.kind is Kind.PARAMETER and following.exact and gap.endswith("\n"):
            return _Verdict.END
        if self._call.lacks(following.name_among(self._call.declared)) and following.kind is not Kind.FUNCTION:
            return _Verdict.END if "\n" in gap or not matched else _Verdict.TEXT
        if following.kind is Kind.CHILD and self._opener.kind is not Kind.CHILD and not following.wraps_arguments:
            return None
        return _Verdict.END if (certain or self._call.signature is None) and not matched else _Verdict.TEXT

    def _judge_stray_closer(self, place: _Place) -> Reads[_Verdict]:
        """A proper closer with no known tag after it. What follows may be an argument in a form that we cannot read."""
        line = yield from self._cursor.ahead_to(_LINE_END, MAX_TAG)
        keys = (_WORD if line.startswith("<") else _LABEL).findall(line)
        if place.starts_line and (line.startswith("{") or any(map(self._call.lacks, keys))):
            return _Verdict.END
        if not (yield from ends_in_tag(self._cursor)):
            self._needs_closer = True
            self._call.note("closer_in_value", place.start, "a tag after </parameter>", self._key)
        return _Verdict.TEXT

    def _judge_call_closer(
        self, place: _Place, closer: Tag | None = None, gap: str = "", matched: bool = False
    ) -> Reads[_Verdict]:
        """The cursor is just past `closer`, a </function> or </tool_call>, which is `place`'s tag unless given."""
        cursor = self._cursor
        starts_line = gap.endswith("\n") if closer else place.starts_line
        closer = closer or place.tag
        if closer.kind is Kind.FUNCTION and closer.exact and starts_line:
            for wrapper_end in ("\n</tool_call>", "\r\n</tool_call>")[: 1 + self._crlf]:
                if (yield from cursor.sees(wrapper_end)):
                    return _Verdict.END
        if matched or self._is_unclosed(closer.name, place.start):
            return _Verdict.TEXT
        yield from cursor.skip(INDENT)
        ends_line = (yield from cursor.peek()) in ("", "\r", "\n", "<")
        return _Verdict.CALL_MAY_END if ends_line else _Verdict.TEXT

    def _judge_function(self) -> Reads[_Verdict]:
        cursor = self._cursor
        gap = yield from cursor.skip(WHITE_SPACE)
        following = yield from peek_tag(cursor)
        if following and following.opens(Kind.PARAMETER) and (self._call_end or (following.exact and gap == "\n")):
            return _Verdict.NEW_CALL
        if gap == "\n" and (yield from cursor.sees("</function>\n</tool_call>")):
            return _Verdict.NEW_CALL
        return _Verdict.TEXT

    def _quoted_call(self) -> Reads[None]:
        """Skip a whole call that stands in the value. If it was a new call after all, this one reads as cut."""
        cursor = self._cursor
        self._needs_closer = True
        while (yield from cursor.peek()) and not (yield from cursor.take("</function>")):
            cursor.index += 1
            yield from cursor.skip(_ANY_TEXT)

    def _is_unclosed(self, element: str, offset: int) -> bool:
        """Whether the value so far has opened `element` more often than it has closed it."""
        if offset > self._counted:
            for closes, name in _ELEMENT.findall(self._cursor.source.slice(self._counted, offset)):
                self._unclosed[name] = max(0, self._unclosed.get(name, 0) + (-1 if closes else 1))
            self._counted = offset
        return self._unclosed.get(element, 0) > 0

    def _at_end(self) -> Ending:
        return self._end(self._call_end) if self._call_end and not self._cursor.cut else Ending.CUT

    def _end(self, place: _Place) -> Ending:
        cursor, tag = self._cursor, place.tag
        closed = self._closes_value(tag)
        if self._child and not (closed and self._is_proper(tag)) and self._child.end < place.end:
            place, closed = self._child, False
        tail = cursor.source.slice(max(self._start, place.end - MAX_TAG), place.end)
        if not closed and (self._needs_closer or _GARBLED_CLOSER.search(tail)):
            cursor.seek(place.start)
            return Ending.UNREADABLE
        self._feed_to(place.end)
        self._value.finish()
        cursor.seek(place.start + (tag.length if closed else 0))
        if not closed:
            self._call.note("missing_closer", place.start, "</parameter>", self._key)
        elif not self._is_proper(tag):
            self._call.note("drifted_closer", place.start, "</parameter>", self._key)
        elif not place.starts_line and not self._inline:
            self._call.note("layout", place.start, "</parameter> on a line of its own", self._key)
        return Ending.WHOLE
