"""What surrounds a tag inside a raw value. This module gathers the facts, and `end_rules.py` decides by them."""

import re
from collections import Counter
from dataclasses import dataclass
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


_NO_TAG = Tag(Kind.CHILD, closes=True, length=0)


@dataclass(slots=True)
class TagContext:
    """A tag in a value, and what is known of the text round it."""

    source: Source
    call: Call
    opening: Opening
    seen: Sighting

    # Where the tag is a parameter's opener in free text:
    closed_on_its_line: bool = False

    # Where the tag is a closer of the value:
    matched: bool = False
    """An opener inside the value is waiting for it."""
    is_first: bool = False
    """The value holds no earlier tag of the format."""
    certain: bool = False
    """It cannot be part of a string in the strict form."""
    doubled: bool = False
    """More such closers follow it."""
    exact_closer_follows: bool = False
    """One of those is `</parameter>` at the start of a line."""
    doubled_on_later_line: bool = False
    """The first of them is exact, and on a later line."""
    next_tag: Tag = _NO_TAG
    """The tag after them all."""
    gap: str = ""
    """The white space before that tag."""
    next_line: str = ""
    """What follows, where that is no tag of the call."""
    stub_follows: bool = False
    """That is an empty start of a tag, such as a lone `<`, and a tag follows it."""
    text_ends: bool = False
    """The text ends after it, or inside the next tag."""
    wrapper_ends: bool = False
    """`next_tag` is an unknown closer, and `</tool_call>` follows it."""
    in_quoted_function: bool = False
    """The value has opened a function, and not closed it."""

    # Where the tag, or else `next_tag`, closes the function or the call:
    strict_call_end: bool = False
    """It begins the two lines that end a call in the strict form."""
    quoted_call_end: bool = False
    """An opener inside the value is waiting for it, or for the closer before it."""
    parameter_follows: bool = False
    nothing_follows: bool = False
    """No words follow it on its line, or it is `</tool_call>`, which words may follow."""

    @property
    def tag(self) -> Tag:
        return self.seen.tag

    @property
    def is_strict(self) -> bool:
        return self.certain and self.seen.starts_line

    @property
    def is_glued(self) -> bool:
        """Whether it is exact, and follows the value's text with not even a space between."""
        if self.seen.stands_apart or not self.tag.exact:
            return False
        return not self.source.slice(self.seen.end - 1, self.seen.end).isspace()

    @property
    def closes_inner_pair(self) -> bool:
        """Whether it closes an element that its own line of the value opened, in no call that the value quotes."""
        if not self.matched or self.in_quoted_function or self.seen.stands_apart:
            return False
        before = self.source.slice(max(self.opening.start, self.seen.end - _MAX_PAIR), self.seen.end)
        return f"<{self.tag.name}" in before.rpartition("\n")[2]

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
        before = self.source.slice(max(self.opening.start, self.seen.end - MAX_TAG), self.seen.end)
        return _FUNCTION_OPENER_AT_END.search(before) is not None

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
        line = self.next_line
        keys = (_WORD if line.startswith("<") else _LABEL).findall(line)
        return line.startswith("{") or any(map(self.call.lacks, keys))

    def opens_missing_key(self, tag: Tag) -> bool:
        """Whether `tag` names a declared key that is not yet given."""
        is_opener = not tag.closes and tag.kind is not Kind.FUNCTION
        return is_opener and self.call.lacks(tag.name_among(self.call.declared))


class ContextReader:
    """Reads the context of each tag of one value, in their order. It may leave the cursor anywhere."""

    def __init__(self, cursor: Cursor, call: Call, opening: Opening, is_free_text: bool) -> None:
        self._cursor = cursor
        self._call = call
        self._opening = opening
        self._is_free_text = is_free_text
        self._unclosed: Counter[str] = Counter()
        self._has_tag_of_format = False
        self._counted = opening.start

    def read(self, seen: Sighting) -> Reads[TagContext]:
        """The cursor is just past the tag."""
        context = TagContext(self._cursor.source, self._call, self._opening, seen)
        if self._opening.is_closed_by(seen.tag):
            yield from self._after_closer(context)
        elif seen.tag.ends_call:
            yield from self._after_call_closer(context, seen.tag, seen.starts_line)
        elif seen.tag.exact and seen.starts_line and self._is_free_text:
            context.closed_on_its_line = PARAMETER.close in (yield from self._cursor.ahead_to(LINE_END, _MAX_PAIR))
        return context

    def _after_closer(self, context: TagContext) -> Reads[None]:
        cursor, opening, seen = self._cursor, self._opening, context.seen
        in_place = seen.starts_line or opening.inline or opening.is_child
        context.certain = not self._is_free_text or (opening.is_properly_closed_by(seen.tag) and in_place)
        context.matched = self._is_unclosed(seen.tag.name, seen.start)
        context.is_first = not self._has_tag_of_format
        context.in_quoted_function = self._is_unclosed(FUNCTION.name, seen.start)
        next_start = yield from self._next_tag(context)
        following = context.next_tag
        if following.ends_call:
            yield from self._after_call_closer(context, following, context.gap.endswith("\n"))
        elif context.certain and not context.strict_opener_follows:
            if following.closes and following is not _NO_TAG:
                yield from cursor.skip(WHITE_SPACE)
                context.wrapper_ends = yield from cursor.sees(CALL.close)
            cursor.seek(next_start)
            context.next_line = yield from cursor.ahead_to(LINE_END, MAX_TAG)
            context.text_ends = yield from ends_in_tag(cursor)
            context.stub_follows = yield from take_stub(cursor)

    def _next_tag(self, context: TagContext) -> Reads[int]:
        """Read past the closer's doubles. Returns the offset of what follows them."""
        cursor = self._cursor
        yield from cursor.skip(BRACKETS)
        for _ in range(_MAX_DOUBLED):
            context.gap = yield from cursor.skip(WHITE_SPACE)
            start = cursor.offset
            tag = context.next_tag = (yield from read_tag(cursor, self._call.name)) or _NO_TAG
            if tag is _NO_TAG or not (tag.closes and (self._opening.is_closed_by(tag) or tag.wraps_arguments)):
                break
            if not context.doubled:
                context.doubled_on_later_line = tag.exact and "\n" in context.gap
            context.doubled = True
            context.exact_closer_follows |= tag.exact and context.gap.endswith("\n")
        return start

    def _after_call_closer(self, context: TagContext, closer: Tag, starts_line: bool) -> Reads[None]:
        cursor = self._cursor
        if closer.kind is Kind.FUNCTION and closer.exact and starts_line:
            for line_break in ("\n", "\r\n") if self._opening.crlf else ("\n",):
                if (yield from cursor.sees(line_break + CALL.close)):
                    context.strict_call_end = True
                    return
        context.quoted_call_end = context.matched or self._is_unclosed(closer.name, context.seen.start)
        if closer.kind is Kind.FUNCTION and not context.quoted_call_end:
            for lead in ("", "\n"):
                context.parameter_follows |= yield from cursor.sees(lead + PARAMETER.open)
        yield from cursor.skip(INDENT)
        ends_line = (yield from cursor.peek()) in ("", "\r", "\n", "<")
        context.nothing_follows = ends_line or (closer.exact and closer.kind is Kind.CALL)

    def _is_unclosed(self, element: str, offset: int) -> bool:
        """Whether the value so far has opened `element` more often than it has closed it."""
        if offset > self._counted:
            text = self._cursor.source.slice(self._counted, offset)
            self._has_tag_of_format |= _TAG_OF_FORMAT.search(text) is not None
            for closes, name in _ELEMENT.findall(text):
                self._unclosed[name] = max(0, self._unclosed[name] + (-1 if closes else 1))
            self._counted = offset
        return self._unclosed[element] > 0
