"""Read the block that begins at a <tool_call> or <function> tag, and decide whether it is a call at all."""

import re
from enum import Enum, auto

from hermes_xml.grammar.schema.toolset import Toolset
from hermes_xml.parsing.call import Call
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import GAP, INDENT, WHITE_SPACE, Cursor, Reads
from hermes_xml.parsing.function import read_function
from hermes_xml.parsing.json_calls import NAME_LABELS, Cut, Unreadable, read_json_calls, read_labelled_call, take_label
from hermes_xml.parsing.outputs import Block, Output
from hermes_xml.parsing.tags import Kind, Tag, ends_in_tag, peek_tag, read_tag

_AFTER_JSON = re.compile(r"[ \t\r\n,;}\]]*")
_UP_TO_TAG = re.compile(r"[^<]*")
_LANGUAGE = re.compile(r"[a-z]*")


class Setting(Enum):
    """What stands before a block's first tag."""

    LINE_START = auto()
    AFTER_SENTENCE = auto()
    IN_SENTENCE = auto()
    QUOTED = auto()


class _Mention(Exception):
    """The tag is part of the prose."""


class BlockReader:
    def __init__(self, cursor: Cursor, toolset: Toolset, output: Output, setting: Setting) -> None:
        self._cursor = cursor
        self._toolset = toolset
        self._output = output
        self._setting = setting
        self._start = cursor.offset
        self._mention_end = cursor.offset + 1
        self._wrapped = False
        self._certain = setting is Setting.LINE_START
        self._calls: list[Call] = []
        self._reading: Call | None = None

    def read(self) -> Reads[bool]:
        """Returns False if what was read is prose after all. It always reads at least one character."""
        cursor = self._cursor
        try:
            yield from self._block()
        except _Mention:
            return self._mention()
        except Cut:
            at_end = yield from self._at_end()
            if not self._certain and not (at_end and cursor.cut):
                return self._mention()
            self._output.block(
                Block(self._start, cursor.offset, self._calls, self._finding("cut_call", "the call's end"))
            )
            return True
        except Unreadable as error:
            if not self._certain or not (self._wrapped or (self._reading and self._reading.given)):
                return self._mention()
            finding = self._finding("unreadable_call", str(error))
            yield from self._skip_block()
            self._output.unreadable(finding, cursor.offset)
            return False
        if not self._certain and not (yield from self._ends_line()):
            self._mention_end = cursor.offset
            return self._mention()
        self._output.block(Block(self._start, cursor.offset, self._calls))
        return True

    def _at_end(self) -> Reads[bool]:
        at_end = yield from ends_in_tag(self._cursor)
        if at_end:
            self._cursor.skip_rest()
        return at_end

    def _mention(self) -> bool:
        if self._cursor.may_reread or self._cursor.offset < self._mention_end:
            self._cursor.seek(self._mention_end)
        return False

    def _finding(self, code: str, expected: str) -> Finding:
        call = self._reading
        offset = self._start if code == "cut_call" else self._cursor.offset
        if call is None:
            return Finding(code, offset, expected)
        return Finding(code, offset, expected, call.name, next(reversed(call.given), None))

    def _ends_line(self) -> Reads[bool]:
        """A call on one line with more of the sentence after it is a mention."""
        cursor, end = self._cursor, self._cursor.offset
        yield from cursor.skip(INDENT)
        following = yield from cursor.peek()
        cursor.seek(end)
        return following in ("\r", "\n", "<") or not (following or cursor.cut)

    def _block(self) -> Reads[None]:
        cursor = self._cursor
        tag = yield from read_tag(cursor)
        if tag is None:
            raise Cut if (yield from ends_in_tag(cursor)) else _Mention
        self._mention_end = cursor.offset
        if tag.opens(Kind.FUNCTION):
            if not tag.exact and tag.name not in self._toolset.signatures:
                raise _Mention
            yield from self._function(tag, [("missing_wrapper", "<tool_call>")])
        elif tag.wraps_call:
            yield from self._wrapper(tag)
        else:
            raise _Mention

    def _wrapper(self, wrapper: Tag) -> Reads[None]:
        cursor = self._cursor
        self._wrapped = True
        gap = yield from cursor.skip(GAP)
        self._breaks_line("\n" in gap)
        repairs = [] if wrapper.exact else [("drifted_opener", "<tool_call>")]
        while (tag := (yield from read_tag(cursor))) and tag.opens(Kind.CALL):
            repairs = [("extra_tag", "<function=NAME>")]
            yield from cursor.skip(WHITE_SPACE)
        if tag and tag.opens(Kind.FUNCTION):
            self._mention_end = cursor.offset
            yield from self._function(tag, repairs + [("layout", "one line break between tags")] * (gap != "\n"))
            return
        cursor.index -= tag.length if tag else 0
        if wrapper.kind is not Kind.CALL or (not self._certain and self._setting is Setting.IN_SENTENCE):
            raise _Mention
        if not (yield from self._json()):
            labels = (label + ":" for label in NAME_LABELS)
            if (yield from cursor.ends_within(*labels)) or (yield from ends_in_tag(cursor)):
                # A sentence may end with the tag.
                self._certain &= self._setting is Setting.LINE_START
                cursor.skip_rest()
                raise Cut
            if self._certain and tag is not None:
                raise Unreadable("<function=NAME>")
            if self._setting is Setting.LINE_START and "\n" in gap:
                self._output.unreadable(self._finding("unreadable_call", "<function=NAME>"), cursor.offset)
            raise _Mention

    def _breaks_line(self, breaks: bool) -> None:
        """A mention does not go on to the next line as a call does."""
        self._certain |= breaks and self._setting is not Setting.QUOTED

    def _function(self, tag: Tag, repairs: list[tuple[str, str]]) -> Reads[None]:
        cursor = self._cursor
        offset = cursor.offset - tag.length
        if not self._certain:
            self._breaks_line((yield from cursor.sees("\n<")) or (yield from cursor.sees("\r\n<")))
            if not self._certain and self._setting is Setting.IN_SENTENCE:
                raise _Mention
        name = tag.name_among(self._toolset.signatures)
        call = self._reading = Call(self._toolset, name, offset, self._output.send if self._certain else None)
        for code, expected in repairs:
            call.note(code, self._start, expected)
        if name != tag.written:
            call.note("drifted_opener", offset, "<function=NAME>")
        yield from read_function(cursor, call)
        self._calls.append(call)

    def _json(self) -> Reads[bool]:
        """Read the wrapper's JSON calls and its closer. Returns False if it holds none."""
        cursor, start = self._cursor, self._cursor.offset
        if fenced := (yield from cursor.take("```")):
            yield from cursor.skip(_LANGUAGE)
            yield from cursor.skip(WHITE_SPACE)
        if (yield from cursor.peek()) in ("{", "["):
            self._calls += yield from read_json_calls(cursor, self._toolset)
        elif (yield from take_label(cursor, NAME_LABELS)):
            self._calls += yield from read_labelled_call(cursor, self._toolset)
        else:
            cursor.seek(start)
            return False
        while True:
            end = cursor.offset
            yield from cursor.skip(_AFTER_JSON)
            if fenced and (yield from cursor.take("```")):
                fenced = False
            elif (yield from cursor.peek()) == "{":
                self._calls += yield from read_json_calls(cursor, self._toolset)
            else:
                break
        if (tag := (yield from peek_tag(cursor))) and tag.closes and tag.kind is not Kind.CHILD:
            cursor.index += tag.length
        elif not (yield from self._at_end()):
            cursor.seek(end)
        return True

    def _skip_block(self) -> Reads[None]:
        """Read to the end of an unreadable block, so that nothing inside it is taken for a call."""
        cursor = self._cursor
        closer = "</tool_call>" if self._wrapped else "</function>"
        while True:
            yield from cursor.skip(_UP_TO_TAG)
            if not (yield from cursor.peek()) or (yield from cursor.take(closer)):
                return
            if (yield from cursor.sees("<tool_call>")) and cursor.since(cursor.offset - 1) == "\n":
                return
            cursor.index += 1
