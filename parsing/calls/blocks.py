"""Read the block that begins at a tag in the prose, and decide whether it is a call at all."""

import re
from enum import Enum, auto
from typing import NamedTuple, Protocol

from hermes_xml.grammar.format.tags import CALL, CALL_START, FUNCTION, PARAMETER, RESULT, THINK
from hermes_xml.parsing.call import Call, Cut, Send, Tools, Unreadable, Zone
from hermes_xml.parsing.calls.body import read_function, stretches_of_opener
from hermes_xml.parsing.calls.heads import LostHead, lost_head, only_tool, read_other_head
from hermes_xml.parsing.calls.json_calls import NAME_LINES, read_wrapped_json
from hermes_xml.parsing.causes import A_FUNCTION, ONE_LINE_BREAK, Finding
from hermes_xml.parsing.cursor import GAP, INDENT, WHITE_SPACE, AnyOf, Cursor, Reads
from hermes_xml.parsing.doubts import note_if_argument_follows, note_if_value_goes_on
from hermes_xml.parsing.events import Code
from hermes_xml.parsing.loose_json import json_string
from hermes_xml.parsing.tags import Kind, Tag, ends_in_tag, peek_tag, read_tag

_NEXT_CALL = f"\n{CALL.open}"
_CALL_START = re.compile(CALL_START)

_Repairs = list[tuple[Code, str]]


class Block(NamedTuple):
    """A stretch of markup: the whole calls in it, and what was wrong outside them."""

    start: int
    end: int
    calls: list[Call]
    finding: Finding | None = None
    unfinished: Call | None = None
    """The call that was being read when the block was cut."""

    @property
    def is_cut(self) -> bool:
        return self.finding is not None and self.finding.code == "cut_call"


class Output(Protocol):
    @property
    def send(self) -> Send | None:
        """Takes the next call's fragments. It is None where a call must be held until it is whole."""

    @property
    def runs_calls(self) -> bool:
        """Whether a call here is meant to run, whatever prose follows it."""

    @property
    def in_block(self) -> bool:
        """Whether the current line may be in a code block or a block quote."""

    @property
    def in_quote(self) -> bool:
        """Whether it is in a block quote."""

    def text(self, text: str) -> None: ...

    def block(self, block: Block) -> None:
        """Markup that leaves the text."""

    def mentioned(self, block: Block) -> None:
        """Whole calls that stay in the text, since they are part of a sentence."""

    def remark(self, finding: Finding, end: int) -> None:
        """A fault in markup that stays in the text, which has been read up to `end`."""


class Setting(Enum):
    """What stands before a block's first tag."""

    LINE_START = auto()
    AFTER_SENTENCE = auto()
    IN_SENTENCE = auto()
    QUOTED = auto()


class _Mention(Exception):
    """The tag is part of the prose."""


class BlockReader:
    """Reads one block, and gives its calls or its fault to the output.

    A block is certain to be meant as a call if it starts its line, or breaks its line as a call does. Any other is
    held, and is a call only if it is whole, fits its tool, and its sentence does not go on after it.
    """

    def __init__(
        self, cursor: Cursor, tools: Tools, output: Output, setting: Setting, prose_start: int | None, in_thought: bool
    ) -> None:
        """A lost head is looked for from `prose_start` on. That is None straight after another block."""
        self._cursor = cursor
        self._tools = tools
        self._output = output
        self._setting = setting
        self._prose_start = prose_start
        self._in_thought = in_thought
        self._start = cursor.offset
        self._mention_end = cursor.offset + 1
        self._wrapped = False
        self._lost_its_head = False
        self._certain = setting is Setting.LINE_START
        self._calls: list[Call] = []
        self._reading: Call | None = None

    def read(self) -> Reads[bool]:
        """Returns False if what was read is prose after all. It always reads at least one character."""
        try:
            yield from self._block()
        except _Mention:
            return self._as_mention()
        except Cut:
            return (yield from self._after_cut())
        except Unreadable as error:
            return (yield from self._after_unreadable(str(error)))
        block = Block(self._start, self._cursor.offset, self._calls)
        is_call = self._certain or ((yield from self._ends_sentence()) and self._may_run())
        if is_call and not (yield from self._is_only_a_thought()):
            if self._output.runs_calls:
                yield from note_if_argument_follows(self._cursor, self._calls[-1])
                yield from note_if_value_goes_on(self._cursor, self._calls[-1])
            self._output.block(block)
            return True
        self._output.mentioned(block)
        return False

    def _is_only_a_thought(self) -> Reads[bool]:
        """Whether it stands in a later <think> block that the model closes, or may have been about to."""
        cursor = self._cursor
        if not (self._in_thought and cursor.may_reread):
            return False
        with cursor.lookahead():
            closer = yield from cursor.skip_to(AnyOf(THINK.close))
        return closer is not None or cursor.cut

    def _may_run(self) -> bool:
        """The mask may have taken an uncertain block for a mention, so here it must pass the same check."""
        is_masked = self._wrapped and self._setting is Setting.AFTER_SENTENCE
        return is_masked or self._lost_its_head or all(call.fits() for call in self._calls)

    def _after_cut(self) -> Reads[bool]:
        cursor = self._cursor
        at_end = yield from ends_in_tag(cursor)
        if at_end:
            cursor.skip_rest()
        finding = self._finding("cut_call", self._start, "the call's end")
        if self._output.in_block:  # an example may be unfinished, and its fence may close inside it
            return self._as_mention(finding if self._certain else None)
        was_begun = at_end and cursor.cut and self._setting is not Setting.QUOTED
        if not (self._certain or was_begun):
            return self._as_mention()
        self._leave_last_calls()
        self._keep_cut_value()
        self._output.block(Block(self._start, cursor.offset, self._calls, finding, self._reading))
        return True

    def _keep_cut_value(self) -> None:
        """So that the model can be shown what it wrote."""
        if call := self._reading:
            start, zone, key = call.stretches[-1]
            if zone is Zone.VALUE and key is not None:
                call.record(key, json_string(self._cursor.since(start)))

    def _after_unreadable(self, expected: str) -> Reads[bool]:
        cursor = self._cursor
        has_body = self._wrapped or (self._reading is not None and bool(self._reading.given))
        if not (self._certain and has_body):
            return self._as_mention()
        finding = self._finding("unreadable_call", cursor.offset, expected)
        if self._output.in_block:
            return self._as_mention(finding)
        # Nothing inside the block may be taken for a call.
        yield from cursor.skip_to(self._ends_of_block())
        yield from cursor.take("\n", CALL.close, FUNCTION.close)  # an opener is left for the next block
        with cursor.lookahead():
            yield from cursor.skip(WHITE_SPACE)
            at_end = not (yield from cursor.peek())
        if at_end:
            self._leave_last_calls()
        self._output.remark(finding, cursor.offset)
        return False

    def _ends_of_block(self) -> AnyOf:
        if self._reading is None:  # the wrapper held no function, so one that follows is a call of its own
            return AnyOf(CALL.close, _NEXT_CALL, FUNCTION.open)
        return AnyOf(CALL.close if self._wrapped else FUNCTION.close, _NEXT_CALL)

    def _leave_last_calls(self) -> None:
        """A turn that the model ends on whole calls delivers them, even if a block that it gave up is still open."""
        cursor = self._cursor
        if cursor.cut or not cursor.may_reread:
            return
        text = cursor.since(self._mention_end)
        end = len(text)
        for opener in reversed(list(_CALL_START.finditer(text))):
            call = text[opener.start() : end].rstrip()
            if not call.endswith(CALL.close) or call.count(CALL.close) > 1:
                break
            end = opener.start()
        cursor.seek(self._mention_end + end)

    def _as_mention(self, finding: Finding | None = None) -> bool:
        cursor = self._cursor
        if finding:
            self._output.remark(finding, cursor.offset)
        if cursor.may_reread or cursor.offset < self._mention_end:
            cursor.seek(self._mention_end)
        return False

    def _finding(self, code: Code, offset: int, expected: str) -> Finding:
        call = self._reading
        if call is None:
            return Finding(code, offset, expected)
        return Finding(code, offset, expected, call.name, next(reversed(call.given), None))

    def _ends_sentence(self) -> Reads[bool]:
        """Whether markup or the turn's end follows. Unless a word led up to the call, a line's end will do."""
        cursor = self._cursor
        with cursor.lookahead():
            yield from cursor.skip(WHITE_SPACE if self._setting is Setting.IN_SENTENCE else INDENT)
            following = yield from cursor.peek()
            tag = yield from peek_tag(cursor)
        if tag:
            return tag.kind in (Kind.CALL, Kind.FUNCTION) or tag.name == RESULT.name
        return following in ("\r", "\n") or not (following or cursor.cut)

    def _block(self) -> Reads[None]:
        cursor = self._cursor
        tag = yield from read_tag(cursor)
        if tag is None:
            opens_call = yield from cursor.sees(CALL.stem, FUNCTION.stem)
            may_have = (yield from cursor.ends_within(CALL.stem, FUNCTION.stem)) and cursor.cut
            raise Cut if (opens_call or may_have) and (yield from ends_in_tag(cursor)) else _Mention
        if tag.wraps_call or tag.opens(Kind.FUNCTION):
            self._mention_end = cursor.offset
        no_wrapper: _Repairs = [("missing_wrapper", CALL.open)]
        if tag.opens(Kind.FUNCTION) and (tag.exact or tag.name in self._tools.signatures):
            yield from self._function(tag, no_wrapper)
        elif tag.wraps_call:
            yield from self._wrapper(tag)
        else:
            cursor.seek(self._start)
            if not self._certain:
                raise _Mention
            if not (yield from self._other_head(no_wrapper)):
                yield from self._headless(tag)

    def _headless(self, first: Tag) -> Reads[None]:
        """Read a body whose head is junk in the prose. Only a whole one is a call."""
        cursor = self._cursor
        may_be_body = first.opens(Kind.PARAMETER) or first.ends(Kind.FUNCTION)
        if self._prose_start is None or not (may_be_body and cursor.may_reread):
            raise _Mention
        head = lost_head(cursor.since(self._prose_start), first, self._tools)
        if head is None:
            raise _Mention
        yield from self._body_after_junk(head, [])

    def _body_after_junk(self, head: LostHead, repairs: _Repairs) -> Reads[None]:
        self._certain, self._lost_its_head = False, True
        call = self._begin(head.name, self._cursor.offset, repairs, drifted=True)
        yield from read_function(self._cursor, call)
        if not (head.is_sure or call.fits()):
            raise _Mention
        self._calls.append(call)

    def _wrapper(self, wrapper: Tag) -> Reads[None]:
        cursor = self._cursor
        self._wrapped = True
        gap = yield from cursor.skip(GAP)
        self._certain |= "\n" in gap and self._setting is not Setting.QUOTED
        repairs: _Repairs = [] if wrapper.exact else [("drifted_opener", CALL.open)]
        while (tag := (yield from peek_tag(cursor))) and tag.wraps_call:
            repairs = [("extra_tag", A_FUNCTION)]
            cursor.advance(tag.length)
            yield from cursor.skip(WHITE_SPACE)
        if tag and tag.opens(Kind.FUNCTION):
            cursor.advance(tag.length)
            self._mention_end = cursor.offset
            if gap != "\n":
                repairs.append(("layout", ONE_LINE_BREAK))
            yield from self._function(tag, repairs)
        elif self._certain and (yield from self._other_head(repairs)):
            return
        elif self._certain and tag and (name := only_tool(tag, self._tools)):
            yield from self._body_after_junk(LostHead(name, is_sure=False), repairs)
        elif wrapper.kind is not Kind.CALL:
            raise _Mention
        elif not (yield from read_wrapped_json(cursor, self._tools, self._calls)):
            yield from self._no_call(tag, breaks_line="\n" in gap)

    def _no_call(self, tag: Tag | None, breaks_line: bool) -> Reads[None]:
        """Raise what fits a wrapper that is followed by `tag`, or by text that is no call."""
        cursor = self._cursor
        if (yield from cursor.ends_within(*NAME_LINES)) or (yield from ends_in_tag(cursor)):
            self._certain = self._setting is Setting.LINE_START  # a sentence may end with the tag
            cursor.skip_rest()
            raise Cut
        if self._certain and tag is not None:
            raise Unreadable(A_FUNCTION)
        if self._setting is Setting.LINE_START and breaks_line:
            self._output.remark(self._finding("unreadable_call", cursor.offset, A_FUNCTION), cursor.offset)
        raise _Mention

    def _function(self, tag: Tag, repairs: _Repairs) -> Reads[None]:
        cursor, signatures = self._cursor, self._tools.signatures
        offset = cursor.offset - tag.length
        name = tag.name_among(signatures)
        before_closer, glued, _ = name.partition("</")  # <function=save</function>
        if glued and name not in signatures and before_closer in signatures:
            name = before_closer
            cursor.seek(offset + cursor.since(offset).index(glued))
        if "<" in name and name not in signatures and not self._wrapped:
            self._mention_end = offset + 1  # the real opener may be inside this one
            raise _Mention
        if not self._certain and (yield from cursor.sees(f"\n{PARAMETER.open}")):
            self._certain = self._setting is not Setting.QUOTED
        call = self._begin(name, offset, repairs, drifted=name != tag.written)
        call.stretches += stretches_of_opener(offset, tag, Zone.MARKUP, None)
        yield from self._body(call)

    def _other_head(self, repairs: _Repairs) -> Reads[bool]:
        offset = self._cursor.offset
        name = yield from read_other_head(self._cursor, self._tools, self._wrapped)
        if name is not None:
            yield from self._body(self._begin(name, offset, repairs, drifted=True))
        return name is not None

    def _begin(self, name: str, offset: int, repairs: _Repairs, drifted: bool) -> Call:
        may_stream = self._certain and not self._in_thought
        call = self._reading = Call(self._tools, name, offset, self._output.send if may_stream else None)
        for code, expected in repairs:
            call.note(code, self._start, expected)
        if drifted:
            call.note("drifted_opener", offset, A_FUNCTION)
        return call

    def _body(self, call: Call) -> Reads[None]:
        yield from read_function(self._cursor, call)
        self._calls.append(call)
