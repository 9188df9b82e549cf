"""Say what a tag inside a raw value is, by what surrounds it. These rules are for values that have drifted.

- A closer ends the value if the call's next tag follows it.
- A drifted opener is the call's next tag only if it names a declared key that is not yet given.
- A closer that matches an opener inside the value is text.
- A tag straight after a function's opener belongs to that other call.
"""

import re
from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER
from hermes_xml.parsing.call import Call
from hermes_xml.parsing.cursor import BRACKETS, INDENT, LINE_END, WHITE_SPACE, Cursor, Reads
from hermes_xml.parsing.tags import MAX_TAG, Kind, Tag, ends_in_tag, read_tag

_ELEMENT = re.compile(r"<(/?)([A-Za-z_][\w.-]*)(?:[ =][^<>\n]*)?(?<!/)>")
_FUNCTION_OPENER_AT_END = re.compile(
    rf"""(?:{FUNCTION.open}|<(?:{FUNCTION.any_spelling}) name ?=|{CALL.open}\s*<(?:{FUNCTION.any_spelling})\b)"""
    r"[^>\n]+>+\s*\Z"
)
_WORD = re.compile(r"[\w.-]+")
_LABEL = re.compile(r"""(?<![\w.-])([\w.-]+)["' ]*[>=:]""")
_MAX_DOUBLED = 4


class Verdict(Enum):
    TEXT = auto()
    END = auto()
    CALL_MAY_END = auto()
    """The call ends here, unless the value's closer still comes."""
    CHILD_MAY_BEGIN = auto()
    """The next parameter begins here, unless the value's closer still comes."""
    STRAY_CLOSER = auto()
    """A proper closer that has to be text, so the value needs another."""
    OTHER_CALL = auto()


class Sighting(NamedTuple):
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

    @property
    def stands_apart(self) -> bool:
        """No text of the value is glued before it."""
        return bool(self.lead) or self.on_first_line


class Opening(NamedTuple):
    """How a value began."""

    key: str
    tag: Tag
    start: int
    """The offset of the value's first character."""
    inline: bool
    """It begins on its opener's line."""
    crlf: bool

    @property
    def is_child(self) -> bool:
        return self.tag.kind is Kind.CHILD

    def is_closed_by(self, tag: Tag) -> bool:
        if tag.exact and not self.is_child:  # a key may be called "function"
            return tag.ends(Kind.PARAMETER)
        if not tag.closes:  # the slash may be lost
            return tag.kind is Kind.CHILD and tag.name == PARAMETER.name
        return tag.kind is Kind.PARAMETER or tag.name == self.key

    def is_properly_closed_by(self, tag: Tag) -> bool:
        return tag.name == self.key if self.is_child else tag.exact and tag.ends(Kind.PARAMETER)


class _Closer(NamedTuple):
    """A closer of the value, and what is known of it before the next tag is read."""

    seen: Sighting
    matched: bool
    """An opener inside the value is waiting for it."""
    certain: bool
    """It cannot be part of a string in the strict form."""

    @property
    def is_strict(self) -> bool:
        return self.certain and self.seen.starts_line


class TagClassifier:
    """Classifies the tags of one value, in their order. It reads on from after a tag, and may stop anywhere."""

    def __init__(self, cursor: Cursor, call: Call, opening: Opening, is_free_text: bool) -> None:
        self._cursor = cursor
        self._call = call
        self._opening = opening
        self._is_free_text = is_free_text
        self._unclosed: Counter[str] = Counter()
        self._counted = opening.start

    def classify(self, seen: Sighting) -> Reads[Verdict]:
        if self._opening.is_closed_by(seen.tag):
            return (yield from self._closer(seen))
        if seen.tag.ends_call:
            verdict = yield from self._call_closer(seen, seen.tag, seen.starts_line)
        else:
            verdict = self._opener(seen)
        if verdict is Verdict.END and self._follows_function_opener(seen):
            return Verdict.OTHER_CALL
        return verdict

    def _opener(self, seen: Sighting) -> Verdict:
        tag = seen.tag
        lacking = self._call.lacks(tag.name_among(self._call.declared))
        if tag.opens(Kind.CHILD) and lacking and seen.stands_apart:
            return Verdict.CHILD_MAY_BEGIN
        if not tag.opens(Kind.PARAMETER):
            return Verdict.TEXT
        if tag.exact and seen.starts_line:
            return Verdict.END
        may_be_markup = seen.stands_apart or self._opening.inline
        if may_be_markup and (lacking or self._follows_function_opener(seen)):
            return Verdict.END
        return Verdict.TEXT

    def _closer(self, seen: Sighting) -> Reads[Verdict]:
        cursor, opening = self._cursor, self._opening
        in_place = seen.starts_line or opening.inline or opening.is_child
        certain = not self._is_free_text or (opening.is_properly_closed_by(seen.tag) and in_place)
        closer = _Closer(seen, self._is_unclosed(seen.tag.name, seen.start), certain)
        yield from cursor.skip(BRACKETS)
        for _ in range(_MAX_DOUBLED):
            gap = yield from cursor.skip(WHITE_SPACE)
            next_line = cursor.offset
            following = yield from read_tag(cursor, self._call.name)
            if following is None or not self._doubles_closer(following):
                break
            is_own_closer = following.exact and gap.endswith("\n")
            if closer.matched or (is_own_closer and not certain):
                return Verdict.TEXT
        verdict = None
        if following and following.closes:
            verdict = yield from self._before_closer(closer, following, gap)
        elif following:
            verdict = self._before_opener(closer, following, gap)
        if verdict is not None:
            return verdict
        if closer.matched or not certain:
            return Verdict.TEXT
        cursor.seek(next_line)
        return (yield from self._before_no_tag(seen))

    def _doubles_closer(self, tag: Tag) -> bool:
        return tag.closes and (self._opening.is_closed_by(tag) or tag.wraps_arguments)

    def _before_closer(self, closer: _Closer, following: Tag, gap: str) -> Reads[Verdict | None]:
        """Classify a closer by the closer after it; None if that is not the call's."""
        seen = closer.seen
        if not following.ends_call:
            # An unknown closer may stand in for </function>.
            yield from self._cursor.skip(WHITE_SPACE)
            wrapper_ends = yield from self._cursor.sees(CALL.close)
            return Verdict.END if wrapper_ends and closer.certain and not closer.matched else None
        in_quoted_function = closer.matched and self._is_unclosed(FUNCTION.name, seen.start)
        ends_wrapper = following.kind is Kind.CALL and seen.starts_line
        if closer.certain and (ends_wrapper or not in_quoted_function):
            return Verdict.END
        verdict = yield from self._call_closer(seen, following, gap.endswith("\n"), closer.matched)
        # As in the mask, an exact closer with the call's own straight after it may always be the end.
        is_exact_pair = seen.tag.exact and following.exact and (gap in ("", "\n") or closer.is_strict)
        return Verdict.CALL_MAY_END if verdict is Verdict.TEXT and is_exact_pair else verdict

    def _before_opener(self, closer: _Closer, following: Tag, gap: str) -> Verdict | None:
        """Classify a closer by the opener after it; None if that is no tag of the call."""
        call = self._call
        is_strict_opener = following.opens(Kind.PARAMETER) and following.exact
        if is_strict_opener and (gap.endswith("\n") or closer.is_strict):
            return Verdict.END
        if following.kind is not Kind.FUNCTION and call.lacks(following.name_among(call.declared)):
            is_glued_pair = closer.seen.tag.exact and is_strict_opener and not gap
            return Verdict.END if "\n" in gap or is_glued_pair or not closer.matched else Verdict.TEXT
        if closer.matched:
            return Verdict.TEXT
        if following.is_keyless or is_strict_opener:
            return Verdict.END
        if following.kind is Kind.CHILD and not (self._opening.is_child or following.wraps_arguments):
            return None
        return Verdict.END if closer.certain or call.signature is None else Verdict.TEXT

    def _before_no_tag(self, seen: Sighting) -> Reads[Verdict]:
        """What follows a proper closer may be an argument in a form that we cannot read, such as `days: 3`."""
        line = yield from self._cursor.ahead_to(LINE_END, MAX_TAG)
        keys = (_WORD if line.startswith("<") else _LABEL).findall(line)
        if seen.starts_line and (line.startswith("{") or any(map(self._call.lacks, keys))):
            return Verdict.END
        return Verdict.TEXT if (yield from ends_in_tag(self._cursor)) else Verdict.STRAY_CLOSER

    def _call_closer(self, seen: Sighting, closer: Tag, starts_line: bool, matched: bool = False) -> Reads[Verdict]:
        """The cursor is just past `closer`, a </function> or </tool_call> at `seen` or next after it."""
        cursor = self._cursor
        if closer.kind is Kind.FUNCTION and closer.exact and starts_line:
            for line_break in ("\n", "\r\n") if self._opening.crlf else ("\n",):
                if (yield from cursor.sees(line_break + CALL.close)):
                    return Verdict.END
        if matched or self._is_unclosed(closer.name, seen.start):
            return Verdict.TEXT
        if closer.kind is Kind.FUNCTION and (yield from self._parameter_follows()):
            return Verdict.END
        yield from cursor.skip(INDENT)
        ends_line = (yield from cursor.peek()) in ("", "\r", "\n", "<")
        return Verdict.CALL_MAY_END if ends_line or (closer.exact and closer.kind is Kind.CALL) else Verdict.TEXT

    def _parameter_follows(self) -> Reads[bool]:
        cursor = self._cursor
        return (yield from cursor.sees(PARAMETER.open)) or (yield from cursor.sees(f"\n{PARAMETER.open}"))

    def _follows_function_opener(self, seen: Sighting) -> bool:
        before = self._cursor.source.slice(max(self._opening.start, seen.end - MAX_TAG), seen.end)
        return _FUNCTION_OPENER_AT_END.search(before) is not None

    def _is_unclosed(self, element: str, offset: int) -> bool:
        """Whether the value so far has opened `element` more often than it has closed it."""
        if offset > self._counted:
            for closes, name in _ELEMENT.findall(self._cursor.source.slice(self._counted, offset)):
                self._unclosed[name] = max(0, self._unclosed[name] + (-1 if closes else 1))
            self._counted = offset
        return self._unclosed[element] > 0
