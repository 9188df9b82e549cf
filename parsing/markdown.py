"""Follow prose far enough to know whether the next character stands in a code fence or a code span."""

import re
from typing import NamedTuple

from hermes_xml.parsing.cursor import Cursor, Reads

_FENCE = re.compile(r"((?:[ \t]*(?:>|[-*+][ \t]|\d{1,9}[.)][ \t]))*[ \t]*)(`{3,}|~{3,})(.*)", re.DOTALL)
_BLOCK_START = re.compile(r"[ \t]*(?:([-*+]|\d{1,9}[.)])|#{1,6})[ \t]")
_BACKTICKS = re.compile(r"(\\*)(`*)")
_NOT_SPAN_SYNTAX = re.compile(r"[^`\n<]*")
_RUN = re.compile(r"`*")
_LINE_SPACE = re.compile(r"[ \t\r]*")
_MAX_PREFIX = 200


class _Fence(NamedTuple):
    marks: str
    indent: int
    quoted: bool


class Markdown:
    def __init__(self) -> None:
        self._fence: _Fence | None = None
        self._in_list = False
        self.restart()

    def restart(self) -> None:
        """Begin a new paragraph, as after a call."""
        self._line: list[str] = []
        self._scanned = 0
        self._runs: list[int] = []
        self._line_is_code: bool | None = None
        self.last_mark = ""
        """The line's last character that is not white space."""
        self.last_char = ""

    def feed(self, text: str) -> None:
        *whole, rest = text.split("\n")
        for line in whole:
            self._line.append(line)
            self._end_line()
        if rest:
            self._line.append(rest)
            self.last_mark = rest.rstrip()[-1:] or self.last_mark
            self.last_char = rest[-1]

    @property
    def in_fence(self) -> bool:
        """Ask only before a `<`."""
        if self._line_is_code is None:
            line = "".join(self._line)
            self._line_is_code = not self._leaves_quote(line) if self._fence else self._opening(line) is not None
        return self._line_is_code

    def open_runs(self) -> list[int]:
        """The lengths of the backtick runs that a later run of the paragraph could close."""
        text = "".join(self._line[self._scanned :])
        if not self._scanned and _BLOCK_START.match(text):
            self._runs.clear()
        self._scanned = len(self._line)
        for backslashes, run in _BACKTICKS.findall(text) if "`" in text else ():
            if len(run) in self._runs:
                del self._runs[self._runs.index(len(run)) :]
            elif (length := len(run) - len(backslashes) % 2) > 0:
                self._runs.append(length)
        return self._runs

    def _leaves_quote(self, line: str) -> bool:
        return self._fence is not None and self._fence.quoted and not line.lstrip().startswith(">")

    def _opening(self, line: str) -> _Fence | None:
        match = _FENCE.match(line) if "```" in line[:_MAX_PREFIX] or "~~~" in line[:_MAX_PREFIX] else None
        if match is None or (match[2][0] == "`" and "`" in match[3]):
            return None
        indent = len(match[1].expandtabs(4))
        if indent > 3 and not match[1].strip() and not self._in_list:
            return None
        return _Fence(match[2], indent if self._in_list or match[1].strip() else 0, ">" in match[1])

    def _end_line(self) -> None:
        line = "".join(self._line)
        if self._leaves_quote(line):
            self._fence = None
        runs: list[int] = []
        if fence := self._fence:
            marks = line.lstrip(" \t>" if fence.quoted else " \t")
            indent = len(line[: len(line) - len(marks)].expandtabs(4))
            if marks.startswith(fence.marks) and not marks.rstrip().strip(marks[0]) and indent <= fence.indent + 3:
                self._fence = None
        elif line.strip():
            block = _BLOCK_START.match(line)
            self._in_list = bool(block and block[1]) or (self._in_list and line[0] in " \t")
            self._fence = self._opening(line)
            runs = [] if self._fence else self.open_runs()
        self.restart()
        self._runs = runs


def span_closes(cursor: Cursor, runs: list[int], after_call: bool) -> Reads[bool]:
    """Read on to a backtick run that closes one of `runs`. Returns False if the paragraph ends first.

    With `after_call`, backticks count only once the call that begins here has closed: before, they are in its values.
    """
    while char := (yield from cursor.peek()):
        if char == "`":
            if len((yield from cursor.skip(_RUN))) in runs and not after_call:
                return True
        elif char == "\n":
            cursor.index += 1
            yield from cursor.skip(_LINE_SPACE)
            if (yield from cursor.peek()) == "\n":
                return False
        else:
            for closer in ("</function>", "</tool_call>"):
                after_call = after_call and not (yield from cursor.sees(closer))
            cursor.index += 1
            yield from cursor.skip(_NOT_SPAN_SYNTAX)
    return False
