"""What surrounds a tag inside a raw value. This module gathers the facts, and `end_rules.py` decides by them."""

import re
from collections import Counter
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER
from hermes_xml.parsing.call import Call
from hermes_xml.parsing.cursor import BRACKETS, INDENT, LINE_END, WHITE_SPACE, Cursor, Reads, Source
from hermes_xml.parsing.tags import MAX_TAG, Kind, Tag, ends_in_tag, read_tag, take_stub

# A tag with quotes straight round it is only spoken of.
_ELEMENT = re.compile(r"""(?!(?<=[`'"])<[^<>\n]*>[`'"])<(/?)([A-Za-z_][\w.-]*)(?:[ =][^<>\n]*)?(?<!/)>""")
_FUNCTION_OPENER_AT_END = re.compile(
    rf"""(?:{FUNCTION.open}|<(?:{FUNCTION.any_spelling}) name ?=|{CALL.open}\s*<(?:{FUNCTION.any_spelling})\b)"""
    r"[^>\n]+>+\s*\Z"
)
_TAG_OF_FORMAT = re.compile(f"</?(?:{PARAMETER.name}|{FUNCTION.name}|{CALL.name})")
_WORD = re.compile(r"[\w.-]+")
_LABEL = re.compile(r"""(?<![\w.-])([\w.-]+)["' ]*[>=:]""")
_MAX_DOUBLED = 4
_MAX_PAIR = 2_000
_NO_TAG = Tag(Kind.CHILD, closes=True, length=0)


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
    line_break: str
    is_free_text: bool

    @property
    def inline(self) -> bool:
        """Whether it begins on its opener's line."""
        return not self.line_break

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

    def is_certainly_closed_by(self, seen: Sighting) -> bool:
        """Whether a closer of the value cannot be part of a string in the strict form."""
        in_place = seen.starts_line or self.inline or self.is_child
        return not self.is_free_text or (self.is_properly_closed_by(seen.tag) and in_place)


class Following(NamedTuple):
    """A tag after a closer of the value, with the white space before it."""

    gap: str = ""
    tag: Tag = _NO_TAG


class NextLine(NamedTuple):
    """What follows a certain closer, where that is no tag of the call."""

    text: str = ""
    ends_text: bool = False
    """The text ends here, or inside a tag."""
    is_stub: bool = False
    """It is an empty start of a tag, such as a lone `<`, and a tag follows it."""
    ends_wrapper: bool = False
    """It is an unknown closer, and `</tool_call>` follows it."""


class AfterCallCloser(Enum):
    """What follows a closer of the function or the call."""

    WRAPPER_END = auto()
    """The second of the two lines that end a call in the strict form."""
    PARAMETER = auto()
    NOTHING = auto()
    """No words on its line, or it is `</tool_call>`, which words may follow."""
    WORDS = auto()
    QUOTED = auto()
    """It does not matter: an opener inside the value is waiting for that closer, or for the one before it."""


class TextBefore:
    """The text of a value before a tag, and the elements that it has left open."""

    def __init__(self, source: Source, start: int) -> None:
        self.has_tag_of_format = False
        self._source = source
        self._start = self._counted = start
        self._unclosed: Counter[str] = Counter()

    def count_to(self, seen: Sighting) -> None:
        if seen.start > self._counted:
            text = self._source.slice(self._counted, seen.start)
            self.has_tag_of_format |= _TAG_OF_FORMAT.search(text) is not None
            for closes, name in _ELEMENT.findall(text):
                self._unclosed[name] = max(0, self._unclosed[name] + (-1 if closes else 1))
            self._counted = seen.start

    def has_open(self, element: str) -> bool:
        """Whether the text counted so far has opened `element` more often than it has closed it."""
        return self._unclosed[element] > 0

    def tail(self, seen: Sighting, length: int) -> str:
        return self._source.slice(max(self._start, seen.end - length), seen.end)


class TagContext(NamedTuple):
    """A tag in a value, what stands before it, and as much as has been read of what follows."""

    call: Call
    opening: Opening
    before: TextBefore
    seen: Sighting
    doubles: tuple[Following, ...] = ()
    """More closers of the value, after one."""
    following: Following = Following()
    """The tag after them all."""
    next_line: NextLine = NextLine()
    after_call_closer: AfterCallCloser | None = None
    """Where the tag, or else the following one, is such a closer."""
    closed_on_its_line: bool = False
    """Where the tag is a parameter's opener in free text."""

    @property
    def tag(self) -> Tag:
        return self.seen.tag

    @property
    def next_tag(self) -> Tag:
        return self.following.tag

    @property
    def matched(self) -> bool:
        """Whether an opener inside the value is waiting for this closer."""
        return self.before.has_open(self.tag.name)

    @property
    def certain(self) -> bool:
        return self.opening.is_certainly_closed_by(self.seen)

    @property
    def exact_closer_follows(self) -> bool:
        """Whether one of the doubles is `</parameter>` at the start of a line."""
        return any(tag.exact and gap.endswith("\n") for gap, tag in self.doubles)

    @property
    def doubled_on_later_line(self) -> bool:
        return any(tag.exact and "\n" in gap for gap, tag in self.doubles[:1])

    @property
    def is_strict(self) -> bool:
        return self.certain and self.seen.starts_line

    @property
    def is_glued(self) -> bool:
        """Whether it is exact, and follows the value's text with not even a space between."""
        return self.tag.exact and not (self.seen.stands_apart or self.before.tail(self.seen, 1).isspace())

    @property
    def closes_inner_pair(self) -> bool:
        """Whether it closes an element that its own line of the value opened, in no call that the value quotes."""
        if not self.matched or self.before.has_open(FUNCTION.name) or self.seen.stands_apart:
            return False
        return f"<{self.tag.name}" in self.before.tail(self.seen, _MAX_PAIR).rpartition("\n")[2]

    @property
    def opens_inner_pair(self) -> bool:
        """Whether it opens a pair on one line, with a key that the tool cannot take, in a value that is not so."""
        call = self.call
        is_foreign = call.signature is not None and not call.takes_any_key and self.tag.name not in call.declared
        return is_foreign and self.closed_on_its_line and not self.opening.inline

    @property
    def may_open_parameter(self) -> bool:
        """Whether it is a parameter's opener, in a place where the format or its drift puts one."""
        return self.tag.opens(Kind.PARAMETER) and (self.seen.stands_apart or self.opening.inline)

    @property
    def follows_function_opener(self) -> bool:
        return _FUNCTION_OPENER_AT_END.search(self.before.tail(self.seen, MAX_TAG)) is not None

    @property
    def strict_opener_follows(self) -> bool:
        return self.next_tag.opens(Kind.PARAMETER) and self.next_tag.exact

    @property
    def other_opener_follows(self) -> bool:
        """Whether an opener follows that could be markup. Any element can, after a value that is one itself."""
        tag = self.next_tag
        return not tag.closes and (tag.kind is not Kind.CHILD or self.opening.is_child or tag.wraps_arguments)

    @property
    def argument_follows(self) -> bool:
        """Whether the next line gives an argument in a form that we cannot read."""
        line = self.next_line.text
        keys = (_WORD if line.startswith("<") else _LABEL).findall(line)
        return line.startswith("{") or any(map(self.call.lacks, keys))

    def opens_missing_key(self, tag: Tag) -> bool:
        """Whether `tag` names a declared key that is not yet given."""
        is_opener = not tag.closes and tag.kind is not Kind.FUNCTION
        return is_opener and self.call.lacks(tag.name_among(self.call.declared))


class ContextReader:
    """Reads the context of each tag of one value, in their order. It may leave the cursor anywhere."""

    def __init__(self, cursor: Cursor, call: Call, opening: Opening) -> None:
        self._cursor = cursor
        self._tool = call.name
        self._opening = opening
        self._before = TextBefore(cursor.source, opening.start)
        self._context = partial(TagContext, call, opening, self._before)

    def read(self, seen: Sighting) -> Reads[TagContext]:
        """The cursor is just past the tag."""
        if self._opening.is_closed_by(seen.tag):
            return (yield from self._at_closer(seen))
        if seen.tag.ends_call:
            after = yield from self._after_call_closer(seen, seen.tag, seen.starts_line)
            return self._context(seen, after_call_closer=after)
        may_be_pair = seen.tag.exact and seen.starts_line and self._opening.is_free_text
        line = (yield from self._cursor.ahead_to(LINE_END, _MAX_PAIR)) if may_be_pair else ""
        return self._context(seen, closed_on_its_line=PARAMETER.close in line)

    def _at_closer(self, seen: Sighting) -> Reads[TagContext]:
        cursor = self._cursor
        self._before.count_to(seen)
        yield from cursor.skip(BRACKETS)
        doubles: tuple[Following, ...] = ()
        for _ in range(_MAX_DOUBLED):
            gap = yield from cursor.skip(WHITE_SPACE)
            tag = (yield from read_tag(cursor, self._tool)) or _NO_TAG
            following = Following(gap, tag)
            if not (tag.closes and (self._opening.is_closed_by(tag) or tag.wraps_arguments)) or tag is _NO_TAG:
                break
            doubles += (following,)
        if tag.ends_call:
            after = yield from self._after_call_closer(seen, tag, gap.endswith("\n"))
            return self._context(seen, doubles, following, after_call_closer=after)
        if (tag.exact and tag.opens(Kind.PARAMETER)) or not self._opening.is_certainly_closed_by(seen):
            return self._context(seen, doubles, following)
        return self._context(seen, doubles, following, (yield from self._next_line(tag)))

    def _next_line(self, tag: Tag) -> Reads[NextLine]:
        """The cursor is just past `tag`, which begins the line."""
        cursor, start = self._cursor, self._cursor.offset - tag.length
        ends_wrapper = False
        if tag.closes and tag is not _NO_TAG:
            yield from cursor.skip(WHITE_SPACE)
            ends_wrapper = bool((yield from cursor.sees(CALL.close)))
        cursor.seek(start)
        text = yield from cursor.ahead_to(LINE_END, MAX_TAG)
        return NextLine(text, (yield from ends_in_tag(cursor)), (yield from take_stub(cursor)), ends_wrapper)

    def _after_call_closer(self, seen: Sighting, closer: Tag, starts_line: bool) -> Reads[AfterCallCloser]:
        cursor, is_function = self._cursor, closer.kind is Kind.FUNCTION
        wrapper_ends = (f"\n{CALL.close}", (self._opening.line_break or "\n") + CALL.close)
        if is_function and closer.exact and starts_line and (yield from cursor.sees(*wrapper_ends)):
            return AfterCallCloser.WRAPPER_END
        self._before.count_to(seen)
        is_quoted = self._before.has_open(seen.tag.name) or self._before.has_open(closer.name)
        if is_function and not is_quoted and (yield from cursor.sees(PARAMETER.open, f"\n{PARAMETER.open}")):
            return AfterCallCloser.PARAMETER
        yield from cursor.skip(INDENT)
        ends_line = (yield from cursor.peek()) in ("", "\r", "\n", "<")
        if is_quoted:
            return AfterCallCloser.QUOTED
        return AfterCallCloser.NOTHING if ends_line or (closer.exact and not is_function) else AfterCallCloser.WORDS
