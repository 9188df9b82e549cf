"""Find where a raw value ends. The format has no escape, so a tag in a value may be text.

The value streams up to the first tag that `end_rules.py` does not take for text. From there it is held back, and the
strict reading of `strict.py` wins if there is one.
"""

import re

from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER
from hermes_xml.parsing.call import Call, Cut, Stretch, Unreadable, Zone
from hermes_xml.parsing.cursor import BRACKETS, INDENT, AnyOf, Cursor, Reads
from hermes_xml.parsing.tags import MAX_TAG, Tag, read_tag
from hermes_xml.parsing.values.end_rules import Verdict, classify
from hermes_xml.parsing.values.strict import strict_end
from hermes_xml.parsing.values.tag_context import ContextReader, Opening, Sighting
from hermes_xml.parsing.values.typed import Value

# Where a tag may begin, or the text so far does not yet show.
_STOP = re.compile(r"\n(?=[ \t]*(?:[</]|para|p?a?r?\Z))|<(?=[/\\]|para|p?a?r?\Z)")
_CRLF_STOP = re.compile(rf"\r(?=\n|\Z)|{_STOP.pattern}")
_SPACED_STOP = re.compile(rf" (?=<|\Z)|{_STOP.pattern}")
_NOTHING_OR_BARE_LINE = re.compile(r"(?:\n[ \t]{0,64})?")
# How a tag may begin where it stands apart, and where it is glued to the value.
_APART = ("<", PARAMETER.close.removeprefix("<"), PARAMETER.open.removeprefix("<"))
_GLUED = ("</", "<\\", "<param")

_GARBLED_CLOSER = re.compile(rf"(?:[</\\] ?{PARAMETER.name}[/\\>]{{0,3}}|\b{PARAMETER.name}>+|\n</?)\s*\Z")
_CALL_OPENER = re.compile(rf"{CALL.open}|{FUNCTION.open}|<(?:{FUNCTION.any_spelling}) name")
_FUNCTION_CLOSER = AnyOf(FUNCTION.close)
_A_TAG_AFTER_CLOSER = f"a tag after {PARAMETER.close}"
_NEED_NO_STRICT_READING = (Verdict.TEXT, Verdict.PAIR_END, Verdict.SURE_END)


def read_value(cursor: Cursor, call: Call, key: str, opener: Tag, spaced: bool) -> Reads[None]:
    """Read from just after an opener to just after the value's closer, or to the tag that stands in for one.

    `spaced` says that one space stood before the opener, where the format has a line break. Raises `Cut` or
    `Unreadable` if the value has no end.
    """
    value = Value(call, key)
    after_opener = cursor.offset
    line_break = (yield from cursor.take("\n")) or (yield from _drifted_line_break(cursor, opener))
    if cursor.since(after_opener) != "\n":
        call.note("layout", after_opener, "a line break after the tag", key)
    spaced = spaced and not line_break and bool((yield from cursor.take(" ")))
    if line_break and (yield from cursor.take(f"{PARAMETER.opener(key)}\n")):
        call.note("extra_tag", call.given[key], "the value", key)
    opening = Opening(key, opener, cursor.offset, line_break, value.is_free_text)
    call.stretches.append(Stretch(cursor.offset, Zone.VALUE, key))
    yield from _ValueReader(cursor, call, opening, value, spaced).read()


def _drifted_line_break(cursor: Cursor, opener: Tag) -> Reads[str]:
    """Read a line break after spare brackets or spaces. It is empty if the value begins on the opener's line."""
    start = cursor.offset
    brackets = yield from cursor.skip(BRACKETS)
    yield from cursor.skip(INDENT)
    if line_break := (yield from cursor.take("\r\n", "\n")):
        return line_break
    is_nested = "<" in cursor.source.slice(start - opener.length + 1, start)  # <parameter<key>>
    cursor.seek(start + 1 if brackets and is_nested else start)
    return ""


class _ValueReader:
    """Passes one value's text on, and keeps the places at which it may turn out to have ended."""

    def __init__(self, cursor: Cursor, call: Call, opening: Opening, value: Value, spaced: bool) -> None:
        self._cursor = cursor
        self._call = call
        self._opening = opening
        self._value = value
        self._contexts = ContextReader(cursor, call, opening)
        self._stop, self._leads = _STOP, ["\n"]
        if opening.line_break == "\r\n":
            self._stop, self._leads = _CRLF_STOP, ["\r\n", "\n"]
        elif spaced:
            self._stop, self._leads = _SPACED_STOP, [" ", "\n"]
        self._fed = opening.start
        self._call_end: Sighting | None = None
        self._child: Sighting | None = None
        self._needs_closer = False
        self._pair_end = -1
        self._may_be_strict = value.may_hold_tags and opening.line_break == "\n" and not opening.is_child
        self._strict_end = -1

    def read(self) -> Reads[None]:
        cursor = self._cursor
        while seen := (yield from self._next_tag()):
            verdict = classify((yield from self._contexts.read(seen)))
            if verdict is Verdict.CALL_MAY_END and not self._needs_closer:
                self._call_end = seen if seen.end == self._strict_end else self._call_end or seen
            if verdict not in _NEED_NO_STRICT_READING and (yield from self._is_strictly_text(seen)):
                cursor.seek(self._strict_end)
            elif last := self._end_under(verdict, seen):
                return self._end(last)
            else:
                yield from self._pass_over(verdict, seen)
        if self._call_end is None or cursor.cut:
            raise Cut
        self._end(self._call_end)

    def _is_strictly_text(self, seen: Sighting) -> Reads[bool]:
        """Whether the value's exact closer comes after this tag. One look settles it for the whole value."""
        cursor = self._cursor
        is_exact_closer = seen.starts_line and self._opening.is_properly_closed_by(seen.tag)
        if is_exact_closer or not (self._may_be_strict and cursor.may_reread):
            return False
        self._may_be_strict = False
        cursor.seek(self._opening.start)
        self._strict_end = (yield from strict_end(cursor, self._call, self._opening.key)) or -1
        return self._strict_end > seen.end

    def _end_under(self, verdict: Verdict, seen: Sighting) -> Sighting | None:
        """The tag at which the verdict ends the value, if it does."""
        if verdict in (Verdict.END, Verdict.SURE_END):
            return self._call_end if self._opens_call_before(seen) else seen
        if verdict is Verdict.CALL_MAY_END and not self._cursor.may_reread:
            return seen
        return self._call_end if verdict is Verdict.OTHER_CALL else None

    def _pass_over(self, verdict: Verdict, seen: Sighting) -> Reads[None]:
        """Take a tag as text, for now."""
        cursor = self._cursor
        if verdict is Verdict.OTHER_CALL:
            # The other call is quoted in the value. If the value's closer never comes, this call was given up.
            self._needs_closer = True
            cursor.seek(seen.start)
            yield from cursor.skip_to(_FUNCTION_CLOSER)
            yield from cursor.take(FUNCTION.close)
            return
        # A lost bracket leaves the next tag inside this one.
        resume = seen.start + (seen.tag.length if seen.tag.closes else 1)
        if verdict is Verdict.STRAY_CLOSER:
            self._needs_closer = True
            self._call.note("closer_in_value", seen.start, _A_TAG_AFTER_CLOSER, self._opening.key)
        if verdict is Verdict.PAIR_END:
            self._pair_end = resume
        if verdict is Verdict.CHILD_MAY_BEGIN and cursor.may_reread:
            self._child = self._child or seen
        cursor.seek(resume)

    def _opens_call_before(self, seen: Sighting) -> bool:
        """Whether another call began after this one may have ended. Then `seen` is that call's tag."""
        if self._call_end is None or seen.end == self._strict_end:
            return False
        return _CALL_OPENER.search(self._cursor.source.slice(self._call_end.end, seen.end)) is not None

    def _next_tag(self) -> Reads[Sighting | None]:
        """Read text up to the next tag, and that tag. Returns None at the end of the text."""
        cursor = self._cursor
        while True:
            if cursor.offset > self._opening.start:
                yield from self._text()
            if not (yield from cursor.peek()):
                return None
            if seen := (yield from self._tag()):
                return seen

    def _text(self) -> Reads[None]:
        """Pass on the text up to the next place where a tag may begin."""
        cursor = self._cursor
        held = self._call_end or self._child
        if not held:
            self._feed_to(cursor.offset)
        while True:
            text = cursor.take_until(self._stop)
            if text and not held:
                self._value.feed(text)
                self._fed += len(text)
            # Most lines begin with no tag, and waiting to see is cheaper than trying each kind.
            if cursor.ended or not _NOTHING_OR_BARE_LINE.fullmatch(cursor.window, cursor.index):
                return
            yield

    def _feed_to(self, offset: int) -> None:
        if offset > self._fed:
            self._value.feed(self._cursor.source.slice(self._fed, offset))
            self._fed = offset

    def _tag(self) -> Reads[Sighting | None]:
        """Read the tag that may come next. If none does, read at least one character."""
        cursor, end = self._cursor, self._cursor.offset
        lead = yield from cursor.take(*self._leads)
        if lead.endswith("\n"):
            lead += yield from cursor.skip(INDENT)
        on_first_line = end == self._opening.start and not lead
        if on_first_line and not self._opening.inline:
            lead = yield from cursor.skip(INDENT)
        beginnings: tuple[str, ...] = _APART
        if not (lead or on_first_line):
            beginnings = () if self._value.in_json_string else _GLUED
        if (yield from cursor.sees(*beginnings)) and (tag := (yield from read_tag(cursor))):
            return Sighting(end, lead, tag, on_first_line)
        if not lead:
            cursor.advance(1)
        return None

    def _end(self, seen: Sighting) -> None:
        cursor, opening = self._cursor, self._opening
        closed = opening.is_closed_by(seen.tag)
        properly = closed and opening.is_properly_closed_by(seen.tag)
        if self._child and not properly and self._child.end < seen.end:
            seen, closed = self._child, False
        tail = cursor.source.slice(max(opening.start, self._pair_end, seen.end - MAX_TAG), seen.end)
        if not closed and (self._needs_closer or _GARBLED_CLOSER.search(tail)):
            cursor.seek(seen.start)
            raise Unreadable(_A_TAG_AFTER_CLOSER)
        self._feed_to(seen.end)
        self._value.finish()
        self._call.stretches.append(Stretch(seen.end, Zone.VALUE_CLOSER, opening.key))
        cursor.seek(seen.start + seen.tag.length if closed else seen.start)
        if closed and not seen.tag.closes:
            self._call.ended_by_opener.add(opening.key)
        if not closed:
            self._call.note("missing_closer", seen.start, PARAMETER.close, opening.key)
        elif not properly:
            self._call.note("drifted_closer", seen.start, PARAMETER.close, opening.key)
        elif not seen.starts_line and not opening.inline:
            self._call.note("layout", seen.start, f"{PARAMETER.close} on a line of its own", opening.key)
