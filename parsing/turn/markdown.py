"""Follow the prose's Markdown, to tell a call that is meant to run from an example.

- A call in a code fence is an example if the fence closes. `fence_rules.py` says where that is, in two readings. Where
  they differ, the one that leaves no fence open at the turn's end is right. If that does not settle it, or if the
  call may be in a block nested in a Markdown block, it is in doubt.
- A call that is indented as code, or stands in a block quote, is an example if prose follows it.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from hermes_xml.parsing.turn.fence_rules import (
    CODE_INDENT,
    INSIDE_RULES,
    OUTSIDE_RULES,
    Effect,
    Fence,
    Line,
    Outside,
    Reading,
    effect_of,
    read_line,
)

# Only the two ends of a line matter, and so no more of it is kept.
_LINE_END_LENGTH = 200
_ANY_CALL = "<call>"
_HEADING = re.compile("#{1,6} ")


class Role(Enum):
    CALL = auto()
    EXAMPLE = auto()
    DOUBTFUL = auto()
    """It must not run, but may have been meant to."""


@dataclass
class _Stretch:
    """Some calls that share a fate, which later text may change."""

    role: Role = Role.CALL


class Position(NamedTuple):
    """Where a call stands: in each reading of the fences, and among indented or quoted lines. None is plain prose."""

    fenced: tuple[_Stretch | None, ...]
    set_off: _Stretch | None

    @property
    def is_plain(self) -> bool:
        return self.set_off is None and not any(self.fenced)

    @property
    def is_example(self) -> bool:
        """Whether that is sure before the turn ends."""
        return all(_role(stretch) is Role.EXAMPLE for stretch in self.fenced) or (
            _role(self.set_off) is Role.EXAMPLE and not any(self.fenced)
        )


def _role(stretch: _Stretch | None) -> Role:
    return stretch.role if stretch else Role.CALL


class _Fences:
    """The open fences, in one reading."""

    def __init__(self, reading: Reading) -> None:
        self.open: list[Fence] = []
        self.stretch: _Stretch | None = None
        """Where a call would now stand."""
        self._reading = reading
        self._margins = [0]
        self._markdown: Fence | None = None
        """A Markdown block whose seeming closer may have opened a block inside it."""
        self._after_markdown = _Stretch()

    @property
    def margin(self) -> int:
        """The indentation of the innermost list item."""
        return self._margins[-1]

    def read(self, line: Line, line_before: str) -> None:
        if not self.open:
            self._read_outside(line, line_before)
            return
        fence = self.open[-1]
        effect = effect_of(INSIDE_RULES, self._reading, line, fence)
        if effect is Effect.NONE:
            return
        self.show_examples()
        if effect is Effect.OPEN:
            self.open.append(Fence(line, fence.margin))
        elif effect is Effect.CLOSE:
            self.open.pop()
            if fence.holds_markdown and self._reading is Reading.LOOSE:
                self._markdown = fence
        elif effect is Effect.LEAVE:
            self.open.clear()
        self._begin_stretch()
        if effect is Effect.LEAVE:
            self._read_outside(line, line_before)

    def show_examples(self) -> None:
        if self.open and self.stretch:
            self.stretch.role = Role.EXAMPLE

    def _read_outside(self, line: Line, line_before: str) -> None:
        while line.indent < self.margin and not line.is_blank:
            self._margins.pop()
        if line.item_indent:
            self._margins.append(line.item_indent)
        if not line.marks:
            return
        if effect_of(OUTSIDE_RULES, self._reading, line, Outside(self.margin, line_before)) is Effect.NONE:
            return
        if self._markdown and self._markdown.is_level_with(line) and not line.info:
            self._after_markdown.role = Role.DOUBTFUL
            self._after_markdown = _Stretch()
        is_indented = line.indent - self.margin >= CODE_INDENT
        self.open.append(Fence(line, 0 if line.quotes else line.indent if is_indented else self.margin))
        self._begin_stretch()

    def _begin_stretch(self) -> None:
        outside = self._after_markdown if self._markdown else None
        self.stretch = _Stretch() if self.open else outside


class Markdown:
    """Takes the prose in any pieces, and says where each call between them stands. A call's own lines do not count."""

    def __init__(self) -> None:
        self._commonmark = _Fences(Reading.COMMONMARK)
        self._readings = (self._commonmark, _Fences(Reading.LOOSE))
        self._trusted = [True] * len(self._readings)
        self._line = ""
        self._line_before = ""
        self._has_prose = False
        self._may_begin_code = False
        """An indented line would be a code block, and not go on from a paragraph."""
        self._set_off: _Stretch | None = None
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
            self._set_off = _Stretch(Role.EXAMPLE if self._has_set_off_example else Role.CALL)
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
