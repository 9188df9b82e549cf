"""Follow an output line by line, and guess from the signatures how its markup goes on.

This is no parser. It knows the strict form alone, and where it is misled the only loss is a draft.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from enum import Enum, auto
from os.path import commonprefix
from typing import NamedTuple

from hermes_xml.grammar.format.markup import MAX_NAME_LENGTH
from hermes_xml.grammar.format.tags import CALL, FUNCTION, NAME_END, PARAMETER, THINK, Element
from hermes_xml.server.drafts.predictor_outline import Outline, Parameter, Parameters

# No line of markup is longer, so this much of a line's end is all that is kept.
_KEPT_CHARS = 2 * MAX_NAME_LENGTH
_LINES_AHEAD = 4
_UNDECLARED = Parameter(required=False, members=(), opening="")


class Stage(Enum):
    """Where the current line began."""

    PROSE = auto()
    GAP = auto()
    """Where a call is as likely as prose: at the start of the answer, and after a call."""
    NAME = auto()
    KEYS = auto()
    VALUE = auto()
    CLOSING = auto()


class Guess(NamedTuple):
    text: str
    sure: int = 0
    """How many of its first characters all likely continuations share."""


class Markup:
    """The stage that an output has reached, and the call that it is in.

    Its fields are replaced and never changed, so that a shallow copy can run ahead.
    """

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self.stage = Stage.PROSE if outline.starts_in_reasoning else Stage.GAP
        self.line = ""
        self.values = 0
        self.value_lines = 0
        self._calls = 0
        self._tool = ""
        self._key = ""
        self._given: tuple[str, ...] = ()
        self._given_last_time: Mapping[str, tuple[str, ...]] = {}

    @property
    def parameter(self) -> Parameter:
        """The one whose value is being written."""
        return self._parameters.get(self._key, _UNDECLARED)

    def feed(self, text: str) -> None:
        *ends, rest = text.split("\n")
        for end in ends:
            self._read_line(self.line + end)
            self.line = ""
        self.line = (self.line + rest)[-_KEPT_CHARS:]

    def has_guess(self) -> bool:
        return any(self._line_endings())

    def guess(self, after: str = "") -> Guess:
        """The next lines, as far as the signatures suggest them. `after` is the caller's own guess, to go on from."""
        ahead, text, sure = copy(self), after, 0
        ahead.feed(after)
        for _ in range(_LINES_AHEAD):
            endings = ahead._line_endings()
            best = next(endings, "")
            if not best:
                break
            if sure == len(text) and not ahead._could_be_free_text():
                sure += len(commonprefix([best, *endings]))  # noqa: RUF071
            text += best
            ahead.feed(best)
        return Guess(text, sure)

    def _read_line(self, line: str) -> None:
        if line == CALL.close:
            self._calls += 1
            self.stage = Stage.GAP
        elif self.stage in (Stage.KEYS, Stage.VALUE) and (key := _name_in(line, PARAMETER)):
            self._begin_value(key)
        elif self.stage is Stage.VALUE:
            self.value_lines += 1
            self.stage = Stage.KEYS if line == PARAMETER.close else Stage.VALUE
        elif line.endswith(CALL.open):
            self.stage = Stage.NAME
        elif name := _name_in(line, FUNCTION):
            self._tool, self._given, self.stage = name, (), Stage.KEYS
        elif line == FUNCTION.close and self.stage is Stage.KEYS:
            self._end_keys()
        elif line.endswith(THINK.close):
            self.stage = Stage.GAP
        elif line:
            self.stage = Stage.PROSE

    def _begin_value(self, key: str) -> None:
        self._key, self.value_lines, self.stage = key, 0, Stage.VALUE
        self.values += 1
        if key in self._parameters and key not in self._given:
            self._given += (key,)

    def _end_keys(self) -> None:
        self.stage = Stage.CLOSING
        if self._tool in self._outline.tools:
            self._given_last_time = {**self._given_last_time, self._tool: self._given}

    def _could_be_free_text(self) -> bool:
        """As "<" could in prose or in a value, and whatever follows a call."""
        if self.stage in (Stage.PROSE, Stage.GAP):
            return not self.line.endswith(CALL.open)
        if self.stage is Stage.VALUE:
            return not self.line.startswith(PARAMETER.close[:-1])
        return self.line == CALL.close

    def _line_endings(self) -> Iterator[str]:
        """The ways to finish the current line, likeliest first."""
        begun = self.line
        if self.stage in (Stage.PROSE, Stage.GAP) and begun.endswith(CALL.open):
            begun = CALL.open
        return (line[len(begun) :] for line in self._lines() if line.startswith(begun))

    def _lines(self) -> Iterator[str]:
        match self.stage:
            case Stage.PROSE if not self.line:
                return
            case Stage.PROSE | Stage.GAP if self._calls < self._outline.max_calls:
                yield f"{CALL.open}\n"
            case Stage.NAME:
                yield from (f"{FUNCTION.open}{name}{NAME_END}" for name in self._names())
            case Stage.KEYS:
                yield from self._key_lines()
            case Stage.VALUE if self.value_lines:
                yield f"{PARAMETER.close}\n"
            case Stage.VALUE:
                yield from (f"{member}\n" for member in self.parameter.members)
                yield self.parameter.opening
            case Stage.CLOSING:
                # A stop token needs no draft, so nothing is lost by guessing that another call follows.
                yield f"{CALL.close}\n" if self._calls + 1 < self._outline.max_calls else CALL.close

    def _names(self) -> Iterator[str]:
        """A model that makes several calls tends to repeat a tool."""
        if self._tool in self._outline.tools:
            yield self._tool
        yield from self._outline.tools

    def _key_lines(self) -> Iterator[str]:
        """The keys that this tool got last time, then the required ones, then the call's end, then the others."""
        parameters = self._parameters
        missing = [key for key in parameters if key not in self._given]
        required = [key for key in missing if parameters[key].required]
        repeated = [key for key in self._given_last_time.get(self._tool, ()) if key not in self._given]
        yield from map(_key_line, repeated + required)
        if not required:
            yield f"{FUNCTION.close}\n"
        yield from map(_key_line, missing)

    @property
    def _parameters(self) -> Parameters:
        return self._outline.tools.get(self._tool, {})


def _key_line(key: str) -> str:
    return f"{PARAMETER.open}{key}{NAME_END}"


def _name_in(line: str, element: Element) -> str:
    """The name, if the line is an opener of `element`."""
    if line.startswith(element.open) and line.endswith(">"):
        return line[len(element.open) : -1]
    return ""
