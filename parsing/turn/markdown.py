"""Follow the prose's Markdown, to tell a call that is meant to run from an example.

- A call in a code fence is an example if the fence closes. `fence_rules.py` says where that is, in two readings. Where
  they differ, the one that leaves no fence open at the turn's end is right. If that does not settle it, or if the
  call may be in a block nested in a Markdown block, it is in doubt.
- A call that is indented as code, or stands in a block quote, is an example if prose follows it.
"""

import re
from typing import NamedTuple

from hermes_xml.parsing.turn.fence_rules import CODE_INDENT, Fences, Line, Reading, Role, Stretch, read_line

# Only the two ends of a line matter, and so no more of it is kept.
_LINE_END_LENGTH = 200
_ANY_CALL = "<call>"
_HEADING = re.compile("#{1,6} ")


class Position(NamedTuple):
    """Where a call stands: in each reading of the fences, and among indented or quoted lines. None is plain prose."""

    fenced: tuple[Stretch | None, ...]
    set_off: Stretch | None

    @property
    def is_plain(self) -> bool:
        return self.set_off is None and not any(self.fenced)

    @property
    def is_example(self) -> bool:
        """Whether that is sure before the turn ends."""
        return all(_role(stretch) is Role.EXAMPLE for stretch in self.fenced) or (
            _role(self.set_off) is Role.EXAMPLE and not any(self.fenced)
        )


def _role(stretch: Stretch | None) -> Role:
    return stretch.role if stretch else Role.CALL


class Markdown:
    """Takes the prose in any pieces, and says where each call between them stands. A call's own lines do not count."""

    def __init__(self) -> None:
        self._commonmark = Fences(Reading.COMMONMARK)
        self._readings = (self._commonmark, Fences(Reading.LOOSE))
        self._trusted = [True] * len(self._readings)
        self._line = ""
        self._line_before = ""
        self._has_prose = False
        self._may_begin_code = False
        """An indented line would be a code block, and not go on from a paragraph."""
        self._set_off: Stretch | None = None
        """The indented or quoted calls that no prose has followed yet."""
        self._set_off_role = Role.EXAMPLE
        """What they are if some does."""
        self._has_set_off_example = False

    @property
    def position(self) -> Position:
        """Where the current line stands among the fences."""
        return Position(tuple(fences.stretch for fences in self._readings), None)

    @property
    def in_quote(self) -> bool:
        return read_line(self._line).quotes > 0

    @property
    def in_block(self) -> bool:
        """Whether the current line may be in a fence, an indented block or a block quote."""
        line = read_line(self._line)
        return bool(line.marks) or _is_set_off(line) or any(fences.open for fences in self._readings)

    @property
    def in_doubt(self) -> bool:
        """Whether a call here may turn out not to be meant."""
        return self.in_block or not self.position.is_plain

    @property
    def in_sure_block(self) -> bool:
        """Whether CommonMark has the current line in a code block or a block quote."""
        line = read_line(self._line)
        return bool(self._commonmark.open) or self._is_surely_set_off(line)

    def text(self, text: str) -> None:
        if self._set_off and not text.isspace():
            self._settle_set_off(self._set_off_role)
        *whole_lines, rest = text.split("\n")
        for written in whole_lines:
            self._end_line(read_line(_ends_of(self._line + written)))
            self._line = ""
        self._line = _ends_of(self._line + rest)

    def call(self, written: str) -> Position:
        """A call stands here. It ends its line, so that a fence may be glued to either side of it."""
        line = read_line(self._line)
        leaves_indentation = not line.quotes and "\n<" in written
        is_sure = self._is_surely_set_off(line) and not leaves_indentation
        self._end_line(line if line.text else line._replace(text=_ANY_CALL))
        self._line = line.containers
        if not _is_set_off(line) or self._commonmark.open:
            if self._set_off:  # a call is no prose, but it shows that a code block before it was not the turn's point
                self._settle_set_off(Role.EXAMPLE if self._set_off_role is Role.EXAMPLE else Role.CALL)
        elif not self._set_off:
            # Written like an earlier example, it is one too, even at the turn's end.
            self._set_off = Stretch(Role.EXAMPLE if self._has_set_off_example else Role.CALL)
            self._set_off_role = Role.EXAMPLE if is_sure else Role.DOUBTFUL
        return self.position._replace(set_off=self._set_off)

    def finish(self, cut: bool) -> None:
        """In a turn that was cut, a closer or more prose might yet have come."""
        self._end_line(read_line(self._line))
        if cut:
            for fences in self._readings:
                fences.show_examples()
            self._settle_set_off(self._set_off_role)
        elif not all(fences.open for fences in self._readings):
            self._trusted = [not fences.open for fences in self._readings]

    def role_at(self, position: Position) -> Role:
        """Ask after `finish`."""
        roles = {_role(stretch) for stretch, trusted in zip(position.fenced, self._trusted, strict=True) if trusted}
        if roles == {Role.CALL}:
            return _role(position.set_off)
        return Role.EXAMPLE if roles == {Role.EXAMPLE} else Role.DOUBTFUL

    def _is_surely_set_off(self, line: Line) -> bool:
        is_code = self._may_begin_code and line.indent - self._commonmark.margin >= CODE_INDENT
        return is_code or line.quotes > 0

    def _settle_set_off(self, role: Role) -> None:
        if self._set_off:
            self._set_off.role = role
            self._has_set_off_example |= role is not Role.CALL
            self._set_off = None

    def _end_line(self, line: Line) -> None:
        was_fenced = bool(self._commonmark.open)
        for fences in self._readings:
            fences.read(line, self._line_before)
        if line.is_blank:
            self._may_begin_code = self._has_prose
        else:
            code_goes_on = self._may_begin_code and line.indent >= CODE_INDENT
            self._may_begin_code = was_fenced or code_goes_on or _HEADING.match(line.text) is not None
            self._has_prose |= line.text != _ANY_CALL
        self._line_before = line.text


def _is_set_off(line: Line) -> bool:
    return line.indent >= CODE_INDENT or line.quotes > 0


def _ends_of(line: str) -> str:
    return line if len(line) <= 2 * _LINE_END_LENGTH else line[:_LINE_END_LENGTH] + line[-_LINE_END_LENGTH:]


def without_blocks(text: str) -> str:
    """The text with each line of a code block or a block quote left blank."""
    markdown, lines = Markdown(), []
    for line in text.split("\n"):
        markdown.text(line)
        lines.append("" if markdown.in_sure_block else line)
        markdown.text("\n")
    return "\n".join(lines)
