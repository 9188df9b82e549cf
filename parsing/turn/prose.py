"""Read prose, and hand each tag that may begin a call to the block reader."""

import re

from hermes_xml.grammar.format.markup import QUOTES
from hermes_xml.grammar.format.tags import CALL, FUNCTION, RESULT, THINK
from hermes_xml.parsing.call import Tools
from hermes_xml.parsing.calls.blocks import Block, BlockReader, Output, Setting
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import INDENT, LINE_END, Cursor, Reads
from hermes_xml.parsing.tags import MAX_TAG, Kind, peek_tag, read_tag

_OPENERS = (CALL.stem, FUNCTION.stem)
_BACKTICKS = re.compile("(`+)")
_NOT_INDENT = re.compile(r"[^ \t]")
_SPAN_OR_LINE_END = re.compile("[`\n]")
_WORD = re.compile(r"[\w.-]+")
_A_CALL_OR_PROSE = "a whole call, or prose"
_MAX_SPAN = 2_000
_MAX_REMEMBERED = 2_000


class _Lead:
    """What stands before the next character of the prose."""

    def __init__(self) -> None:
        self._last_char = ""
        self._last_mark = ""
        """The line's last character that is not white space."""
        self._span = 0
        """How many backticks opened the code span that the line is in, leaving out those that it ends with."""
        self._last_backticks = 0

    def feed(self, text: str) -> None:
        self._last_char = text[-1]
        _, line_break, line = text.rpartition("\n")
        self._last_mark = line.rstrip()[-1:] or ("" if line_break else self._last_mark)
        if line_break:
            self._span = self._last_backticks = 0
        if not self._last_backticks and "`" not in line:
            return
        for piece in filter(None, _BACKTICKS.split(line)):
            if piece[0] == "`":
                self._last_backticks += len(piece)
            else:
                self._span, self._last_backticks = self._open_span, 0

    @property
    def _open_span(self) -> int:
        """A span ends only at as many backticks as opened it."""
        return 0 if self._last_backticks == self._span else self._span or self._last_backticks

    @property
    def in_span(self) -> bool:
        return self._open_span > 0

    @property
    def setting(self) -> Setting:
        if not self._last_mark:
            return Setting.LINE_START
        if self.in_span or self._last_char in QUOTES:
            return Setting.QUOTED
        return Setting.IN_SENTENCE if self._last_mark.isalnum() or self._last_mark == "," else Setting.AFTER_SENTENCE

    @property
    def opens_span(self) -> bool:
        return self.in_span and self._last_char == "`"


class ProseReader:
    """Reads one stretch of a turn, the reasoning or the answer, into an output."""

    def __init__(self, cursor: Cursor, tools: Tools | None, output: Output, after_reasoning: bool) -> None:
        """With `after_reasoning`, the turn has had its </think>."""
        self._cursor = cursor
        self._tools = tools
        self._output = output
        self._after_reasoning = after_reasoning
        self._lead = _Lead()
        self._in_thought = False
        """The answer has opened a <think> block of its own."""
        self._last_block: int | None = None
        """Where the last block began, while nothing but white space has followed it."""
        self._last_closer = self._prose_start = cursor.offset
        self.passed_on = cursor.offset
        """All before this offset has gone to the output."""

    def read(self) -> Reads[None]:
        cursor = self._cursor
        while True:
            text, at_bracket = cursor.take_before("<")
            self._text(text)
            if at_bracket:
                yield from self._bracket()
            elif cursor.ended:
                return
            else:
                yield

    def _text(self, text: str) -> None:
        if text:
            self._lead.feed(text)
            self._output.text(text)
            self.passed_on = self._cursor.offset
            if not text.isspace():
                self._last_block = None

    def _bracket(self) -> Reads[None]:
        cursor, start = self._cursor, self._cursor.offset
        yield from self._follow_think_tags()
        if self._after_reasoning and (yield from self._second_think_closer()):
            self.passed_on = cursor.offset
            return
        if self._tools and (yield from self._markup(self._tools)):
            self._last_block = start if self._last_block is None else self._last_block
            self._lead = _Lead()  # what follows a call starts afresh, as a line does
            self._last_closer = self._prose_start = self.passed_on = cursor.offset
            return
        if cursor.offset == start:
            cursor.advance(1)
        self._text(cursor.since(start))

    def _follow_think_tags(self) -> Reads[None]:
        cursor = self._cursor
        if not (self._tools and (yield from cursor.sees(THINK.close if self._in_thought else THINK.open))):
            return
        setting = self._lead.setting
        is_mention = setting is not Setting.LINE_START and not (yield from cursor.sees(f"{THINK.open}\n"))
        if self._output.runs_calls and setting is not Setting.QUOTED and (self._in_thought or not is_mention):
            self._in_thought = not self._in_thought

    def _second_think_closer(self) -> Reads[bool]:
        """Drop a </think> on a line of its own, unless it is in a code block or the answer has opened another."""
        cursor, start = self._cursor, self._cursor.offset
        if self._lead.setting is not Setting.LINE_START:
            return False
        if (yield from cursor.sees(THINK.open)) and not self._output.in_block:
            self._after_reasoning = False
        if not (yield from cursor.sees(THINK.close)) or self._output.in_block:
            return False
        line = yield from cursor.ahead_to(LINE_END, MAX_TAG)
        line = line.partition(CALL.open)[0]  # a call ends the line before it
        if line.rstrip() != THINK.close:
            return False
        cursor.advance(len(line))
        self._output.remark(Finding("extra_tag", start, "prose or a call"), cursor.offset)
        return True

    def _markup(self, tools: Tools) -> Reads[bool]:
        """Read what begins at a `<`. Returns False if what was read is prose."""
        cursor, start, setting = self._cursor, self._cursor.offset, self._lead.setting
        if self._last_block is not None and (yield from self._spare_closer(self._last_block)):
            return True
        result = RESULT.open + "\n" if setting is Setting.IN_SENTENCE else RESULT.open
        if setting is not Setting.QUOTED and (yield from cursor.sees(result)):
            self._output.remark(Finding("invented_result", start, "the end of the turn"), start + len(RESULT.open))
            return False
        if not self._lead.in_span and (yield from cursor.sees("</")):
            yield from self._remark_if_call_closes(tools)
        if not (setting is Setting.LINE_START or (yield from self._may_open_call())):
            return False
        if self._output.in_quote and (yield from self._quote_goes_on()):
            yield from self._remark_if_example(tools)
            return False
        prose_start = max(self._prose_start, start - _MAX_REMEMBERED) if self._last_block is None else None
        if (yield from BlockReader(cursor, tools, self._output, setting, prose_start, self._in_thought).read()):
            return True
        if setting is Setting.LINE_START and not self._in_thought:
            yield from self._remark_if_stray(start)
        return False

    def _quote_goes_on(self) -> Reads[bool]:
        """Whether the next line is in the block quote too. A call there would have a `>` in each line of its values."""
        cursor = self._cursor
        line = yield from cursor.ahead_to(LINE_END, MAX_TAG)
        if not line.endswith("\n"):
            return False
        with cursor.lookahead():
            cursor.advance(len(line))
            return (yield from cursor.ahead_to(_NOT_INDENT, MAX_TAG)).endswith(">")

    def _remark_if_example(self, tools: Tools) -> Reads[None]:
        tag, start = (yield from peek_tag(self._cursor)), self._cursor.offset
        if tag and tag.opens(Kind.FUNCTION) and tag.name in tools.signatures:
            finding = Finding("withheld_example", start, "a call on lines of its own", tag.name)
            self._output.remark(finding, start + tag.length)

    def _may_open_call(self) -> Reads[bool]:
        """In mid-line only the format's own openers can, and not if they are the whole of a code span."""
        cursor = self._cursor
        if not (yield from cursor.sees(*_OPENERS)):
            is_cut_opener = (yield from cursor.ends_within(*_OPENERS)) and cursor.cut
            return is_cut_opener and len((yield from cursor.peek(2))) == 2
        if not self._lead.opens_span:
            return True
        span = yield from cursor.ahead_to(_SPAN_OR_LINE_END, _MAX_SPAN)
        return not span.endswith("`") or FUNCTION.close in span or CALL.close in span

    def _spare_closer(self, block_start: int) -> Reads[bool]:
        """Drop a closer straight after a call, unless it closes an element that the prose opened."""
        cursor, start = self._cursor, self._cursor.offset
        tag = (yield from peek_tag(cursor)) if (yield from cursor.sees("</")) else None
        if tag is None:
            return False
        prose = cursor.source.slice(max(0, block_start - _MAX_REMEMBERED), block_start)
        if tag.kind is Kind.CHILD and f"<{tag.name}" in prose:
            return False
        cursor.advance(tag.length)
        self._output.block(Block(start, cursor.offset, [], Finding("extra_tag", start, "prose or a call")))
        return True

    def _remark_if_call_closes(self, tools: Tools) -> Reads[None]:
        """Report an element that names a declared tool, as `<tool_call>save(path="a")</tool_call>` does."""
        cursor = self._cursor
        tag = yield from peek_tag(cursor)
        if tag is None or not tag.ends_call:
            return
        start = max(self._last_closer, cursor.offset - _MAX_REMEMBERED)
        self._last_closer = cursor.offset
        before, opener, inside = cursor.since(start).rpartition(f"<{tag.name}")
        if opener and any(word in tools.signatures for word in _WORD.findall(inside)):
            self._output.remark(Finding("stray_markup", start + len(before), _A_CALL_OR_PROSE), cursor.offset)

    def _remark_if_stray(self, start: int) -> Reads[None]:
        """Report a tag of the format that begins a line of the content, unless a sentence goes on from it."""
        cursor, end = self._cursor, self._cursor.offset
        if end - start > MAX_TAG:  # that much was a block, and has been reported
            return
        cursor.seek(start)
        tag = yield from read_tag(cursor)
        if tag and (tag.exact if tag.closes else tag.kind is not Kind.CHILD):
            tag_end = cursor.offset
            yield from cursor.skip(INDENT)
            if tag.opens(Kind.PARAMETER) or (yield from cursor.peek()) in ("", "\r", "\n", "<", "{"):
                self._output.remark(Finding("stray_markup", start, _A_CALL_OR_PROSE), tag_end)
        cursor.seek(end)
