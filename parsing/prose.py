"""Read prose, and hand each tag that may begin a call to the block reader."""

import re

from hermes_xml.grammar.schema.toolset import Toolset
from hermes_xml.parsing.blocks import BlockReader, Setting
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import Cursor, Reads
from hermes_xml.parsing.markdown import Markdown, span_closes
from hermes_xml.parsing.outputs import Block, Output
from hermes_xml.parsing.tags import Kind, read_tag

_OPENERS = ("<tool_call", "<function")
_STOP = re.compile(r"<(?=[tf/]|\Z)")
_QUOTES = "`'\"(\u201c\u2018"


class ProseReader:
    def __init__(self, cursor: Cursor, toolset: Toolset | None, output: Output) -> None:
        self._cursor = cursor
        self._toolset = toolset
        self._output = output
        self._markdown = Markdown()
        self._after_call = False
        self.passed_on = cursor.offset
        """All before this offset has gone to the output."""

    def read(self) -> Reads[None]:
        cursor = self._cursor
        while True:
            match = _STOP.search(cursor.window, cursor.index) if self._toolset else None
            start, cursor.index = cursor.index, match.start() if match else len(cursor.window)
            self._text(cursor.window[start : cursor.index])
            if match:
                offset = cursor.offset
                if (yield from self._markup()):
                    self._after_call = True
                    self._markdown.restart()
                    self.passed_on = cursor.offset
                else:
                    cursor.index += cursor.offset == offset
                    self._text(cursor.since(offset))
            elif cursor.ended:
                return
            else:
                yield

    def _text(self, text: str) -> None:
        if text:
            self._markdown.feed(text)
            self._output.text(text)
            self._after_call = self._after_call and text.isspace()
            self.passed_on = self._cursor.offset

    def _markup(self) -> Reads[bool]:
        """Read what begins at a `<`. Returns False if what was read is prose."""
        assert self._toolset is not None
        cursor, markdown, start = self._cursor, self._markdown, self._cursor.offset
        if self._after_call and (yield from cursor.sees("</")):
            return (yield from self._stray_closer())
        if not ((yield from cursor.sees(_OPENERS[0])) or (yield from cursor.sees(_OPENERS[1]))):
            begun = (yield from cursor.ends_within(*_OPENERS)) and cursor.cut
            if not begun or (markdown.last_mark and len((yield from cursor.peek(2))) < 2):
                return False
        if markdown.in_fence:
            return False
        if (runs := markdown.open_runs()) and cursor.may_reread:
            if (yield from span_closes(cursor, runs, after_call=not markdown.last_mark)):
                return False
            # A span that the limit cut short may have been about to close.
            if markdown.last_char == "`" and not (yield from cursor.peek()) and cursor.cut:
                return False
            cursor.seek(start)
        return (yield from BlockReader(cursor, self._toolset, self._output, self._setting()).read())

    def _setting(self) -> Setting:
        markdown = self._markdown
        if not markdown.last_mark:
            return Setting.LINE_START
        if markdown.last_char in _QUOTES:
            return Setting.QUOTED
        return (
            Setting.IN_SENTENCE if markdown.last_mark.isalnum() or markdown.last_mark == "," else Setting.AFTER_SENTENCE
        )

    def _stray_closer(self) -> Reads[bool]:
        cursor, start = self._cursor, self._cursor.offset
        tag = yield from read_tag(cursor)
        if tag is None or tag.kind is Kind.CHILD:
            return False
        self._output.block(Block(start, cursor.offset, [], Finding("extra_tag", start, "prose or a call")))
        return True
