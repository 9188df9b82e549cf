"""What a line of prose does to the code fences: a table of rules, for two readings of one text.

CommonMark is one reading. Models also nest fences, glue them to a line and forget a list's indentation, and the loose
reading follows them there. The first rule that applies decides.

Each rule's example is also its test. `EXAMPLE` stands for a call that must not run, and `CALL` for one that must.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

CODE_INDENT = 4
"""Indented this far, a line is code and no fence."""

_ITEM = r"(?:[-*+]|[0-9]{1,9}[.)]) +"
_CONTAINERS = re.compile(rf"(?P<indent> *)(?P<items>(?:{_ITEM})*)(?:> *(?:{_ITEM})*)*")
_MARKS = re.compile(r"`{3,}|~{3,}")
_UNDERLINE = re.compile("~{4,}")
_LANGUAGE = re.compile(r"[\w+#.-]*")
_MARKDOWN = frozenset({"markdown", "md", "mdx", "gfm", "commonmark"})


class Line(NamedTuple):
    containers: str
    """The indentation, list markers and `>` that lead the line."""
    indent: int
    item_indent: int
    """Where the text of a list item that begins on this line does, or 0."""
    text: str
    marks: str = ""
    """The first run of three or more backticks or tildes."""
    info: str = ""
    """What follows them."""
    is_glued: bool = False
    """Text stands before them."""

    @property
    def quotes(self) -> int:
        return self.containers.count(">")

    @property
    def is_blank(self) -> bool:
        return not self.text and not self.containers.strip()


@lru_cache(maxsize=16)  # each tag asks several times about the line that it stands in
def read_line(written: str) -> Line:
    written = written.expandtabs(CODE_INDENT)
    containers = _CONTAINERS.match(written)
    assert containers is not None
    text = written[containers.end() :].rstrip()
    line = Line(containers[0], containers.end("indent"), containers.end("items") if containers["items"] else 0, text)
    if marks := _MARKS.search(text):
        return line._replace(marks=marks[0], info=text[marks.end() :].strip(), is_glued=marks.start() > 0)
    return line


class Fence(NamedTuple):
    opener: Line
    margin: int
    """The indentation of the list item that holds it."""

    @property
    def holds_markdown(self) -> bool:
        return self.opener.info.lower().partition(" ")[0] in _MARKDOWN

    def is_matched_by(self, line: Line) -> bool:
        """Whether the line has marks of this kind, at least as many, and inside as many block quotes."""
        return line.marks.startswith(self.opener.marks) and line.quotes == self.opener.quotes

    def is_level_with(self, line: Line) -> bool:
        """Whether the line has such marks where a closer's would stand."""
        is_in_place = bool(line.quotes) or (not line.item_indent and line.indent - self.margin < CODE_INDENT)
        return self.is_matched_by(line) and is_in_place and not line.is_glued


class Effect(Enum):
    NONE = auto()
    OPEN = auto()
    CLOSE = auto()
    LEAVE = auto()
    """The block ended with the line before, so this line is read again."""
    SHOW_EXAMPLES = auto()
    """The block goes on, but the calls in it so far are examples."""


class Reading(Enum):
    COMMONMARK = auto()
    LOOSE = auto()


class Outside(NamedTuple):
    """What the rules know of a place in no fence."""

    margin: int
    """The indentation of the list item that it is in."""
    line_before: str


Place = TypeVar("Place", Outside, Fence)


@dataclass(frozen=True)
class Rule(Generic[Place]):
    name: str
    reason: str
    applies: Callable[[Line, Place], bool]
    effect: Effect
    example: str
    only: Reading | None = None


def _is_underline(line: Line, at: Outside) -> bool:
    is_title = bool(at.line_before) and not _MARKS.search(at.line_before)
    return is_title and _UNDERLINE.fullmatch(line.text) is not None and len(line.text) >= len(at.line_before)


def _ends_with_opener(line: Line) -> bool:
    return _LANGUAGE.fullmatch(line.info) is not None and line.text.endswith("```" + line.info)


def _is_in_place(line: Line, at: Outside) -> bool:
    return not line.is_glued and bool(line.quotes or line.item_indent or line.indent - at.margin < CODE_INDENT)


# For a line that has marks.
OUTSIDE_RULES: list[Rule[Outside]] = [
    Rule(
        "code_span",
        "Backticks that close on their own line are a code span.",
        lambda line, _: line.marks[0] == "`" and "`" in line.info,
        Effect.NONE,
        "```a``` is short.\nCALL\n```\nx\n```",
    ),
    Rule(
        "traceback",
        "Python underlines a traceback's lines with tildes and carets.",
        lambda line, _: line.info.startswith("^"),
        Effect.NONE,
        "x = a[0]\n~~~^^^\nCALL\n~~~\nx\n~~~",
    ),
    Rule(
        "heading",
        "Tildes as long as the line above them underline a heading, in reStructuredText.",
        _is_underline,
        Effect.NONE,
        "First\n~~~~~\nCALL\nLast\n~~~~\nCALL\n```\nx\n```\nAgain\n~~~~~\nAnd again\n~~~~~~~~~",
        only=Reading.LOOSE,
    ),
    Rule(
        "opener",
        "Three backticks or tildes open a block at the start of a line, a list item or a block quote.",
        _is_in_place,
        Effect.OPEN,
        "- ~~~ a b\n  EXAMPLE\n  ~~~\nCALL",
    ),
    Rule(
        "indented_opener",
        "Models indent a fence with no list round it.",
        lambda line, _: not line.is_glued,
        Effect.OPEN,
        "So:\n\n    ```\nEXAMPLE\n    ```",
        only=Reading.LOOSE,
    ),
    Rule(
        "glued_opener",
        "Models open a block at the end of a sentence.",
        lambda line, _: line.is_glued and _ends_with_opener(line),
        Effect.OPEN,
        "Like this: ```xml\nEXAMPLE\n```\nCALL",
        only=Reading.LOOSE,
    ),
]

INSIDE_RULES: list[Rule[Fence]] = [
    Rule(
        "quote_ends",
        "A block ends with the block quote that holds it.",
        lambda line, fence: line.quotes < fence.opener.quotes,
        Effect.LEAVE,
        "> ```\n> x\n\n```\nEXAMPLE\n```\nCALL",
    ),
    Rule(
        "item_ends",
        "A block ends with the list item that holds it.",
        lambda line, fence: line.indent < fence.margin and not line.is_blank,
        Effect.LEAVE,
        "- ```\n  x\n\nCALL\n```\nx\n```\nCALL",
        only=Reading.COMMONMARK,
    ),
    Rule(
        "closer",
        "A closer has the opener's marks, at least as many, and nothing else on its line.",
        lambda line, fence: fence.is_level_with(line) and not line.info,
        Effect.CLOSE,
        "````\n```\n~~~~\n    ````\n> ````\n- ````\nEXAMPLE\n`````\nCALL\n```\nx\n```\nCALL",
    ),
    Rule(
        "inner_opener",
        "Models nest a block that has a language in another, with no more marks on the outer one.",
        lambda line, fence: fence.is_level_with(line) and "`" not in line.info,
        Effect.OPEN,
        "```\n```py\nx\n```\nEXAMPLE\n```\nCALL",
        only=Reading.LOOSE,
    ),
    Rule(
        "glued_closer",
        "Models close a block at the end of its last line.",
        lambda line, fence: fence.is_matched_by(line) and line.is_glued and not line.info,
        Effect.CLOSE,
        "```py\nx = 1```\nCALL\n```\nx\n```\nCALL",
        only=Reading.LOOSE,
    ),
    Rule(
        "faulty_closer",
        "Marks that were meant to close the block show that a call before them was not left there to run.",
        lambda line, fence: fence.is_matched_by(line),
        Effect.SHOW_EXAMPLES,
        "```\nEXAMPLE\nand so on``` Done.\nCALL",
    ),
    Rule(
        "short_closer",
        "So do too few marks.",
        lambda line, fence: line.marks[:1] == fence.opener.marks[0] and not line.is_glued,
        Effect.SHOW_EXAMPLES,
        "````\nEXAMPLE\n```",
        only=Reading.LOOSE,
    ),
]


class Role(Enum):
    CALL = auto()
    EXAMPLE = auto()
    DOUBTFUL = auto()
    """It must not run, but may have been meant to."""


@dataclass
class Stretch:
    """Some calls that share a fate, which later text may change."""

    role: Role = Role.CALL


class Fences:
    """The open fences, in one reading."""

    def __init__(self, reading: Reading) -> None:
        self.open: list[Fence] = []
        self.stretch: Stretch | None = None
        """Where a call would now stand."""
        self._reading = reading
        self._margins = [0]
        self._markdown: Fence | None = None
        """A Markdown block whose seeming closer may have opened a block inside it."""
        self._after_markdown = Stretch()

    @property
    def margin(self) -> int:
        """The indentation of the innermost list item."""
        return self._margins[-1]

    def read(self, line: Line, line_before: str) -> None:
        if not self.open:
            self._read_outside(line, line_before)
            return
        fence = self.open[-1]
        effect = self._effect(INSIDE_RULES, line, fence)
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

    def _effect(self, rules: list[Rule[Place]], line: Line, at: Place) -> Effect:
        own = (rule for rule in rules if rule.only in (None, self._reading))
        return next((rule.effect for rule in own if rule.applies(line, at)), Effect.NONE)

    def _read_outside(self, line: Line, line_before: str) -> None:
        while line.indent < self.margin and not line.is_blank:
            self._margins.pop()
        if line.item_indent:
            self._margins.append(line.item_indent)
        if not line.marks:
            return
        if self._effect(OUTSIDE_RULES, line, Outside(self.margin, line_before)) is Effect.NONE:
            return
        if self._markdown and self._markdown.is_level_with(line) and not line.info:
            self._after_markdown.role = Role.DOUBTFUL
            self._after_markdown = Stretch()
        is_indented = line.indent - self.margin >= CODE_INDENT
        self.open.append(Fence(line, 0 if line.quotes else line.indent if is_indented else self.margin))
        self._begin_stretch()

    def _begin_stretch(self) -> None:
        outside = self._after_markdown if self._markdown else None
        self.stretch = Stretch() if self.open else outside
