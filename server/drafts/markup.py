"""Follow an output line by line, and list the lines of markup that can come next.

This is no parser. It knows the strict form alone, and where it is misled the only loss is a draft.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

from hermes_xml.grammar.format.markup import MAX_NAME_LENGTH
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER, Element
from hermes_xml.server.drafts.signatures import Parameters, Signatures

# No line of markup is longer, so this much of a line's end is all that is kept.
_KEPT_CHARS = 2 * MAX_NAME_LENGTH


class Stage(Enum):
    """What the current line is."""

    TEXT = auto()
    NAME = auto()
    KEY = auto()
    VALUE_START = auto()
    VALUE = auto()
    CALL_END = auto()


@dataclass(frozen=True)
class Position:
    """How far an output has come."""

    signatures: Signatures
    stage: Stage = Stage.TEXT
    line: str = ""
    tool: str = ""
    key: str = ""
    given: frozenset[str] = frozenset()
    """The tool's keys that this call has had."""

    @property
    def is_free_text(self) -> bool:
        """The line need not be markup, even if it begins so."""
        return self.stage in (Stage.TEXT, Stage.VALUE)

    def after(self, text: str) -> "Position":
        position = self
        *ends, rest = text.split("\n")
        for end in ends:
            position = replace(position._after_line(position.line + end), line="")
        return replace(position, line=(position.line + rest)[-_KEPT_CHARS:])

    def line_endings(self) -> list[str]:
        """The ways to finish the current line as markup, the likeliest first."""
        begun = self.line
        return [line[len(begun) :] for line in self._lines() if line.startswith(begun) and line != begun]

    def _after_line(self, line: str) -> "Position":
        in_value = self.stage in (Stage.VALUE_START, Stage.VALUE)
        if line == CALL.close:
            return replace(self, stage=Stage.TEXT)
        if (in_value or self.stage is Stage.KEY) and (key := _name_in(line, PARAMETER)):
            given = self.given | {key} if key in self._parameters else self.given
            return replace(self, stage=Stage.VALUE_START, key=key, given=given)
        if in_value:
            return replace(self, stage=Stage.KEY if line == PARAMETER.close else Stage.VALUE)
        if line.endswith(CALL.open):
            return replace(self, stage=Stage.NAME)
        if name := _name_in(line, FUNCTION):
            return replace(self, stage=Stage.KEY, tool=name, given=frozenset())
        if line == FUNCTION.close and self.stage is Stage.KEY:
            return replace(self, stage=Stage.CALL_END)
        return replace(self, stage=Stage.TEXT) if line else self

    def _lines(self) -> list[str]:
        match self.stage:
            case Stage.TEXT:
                return [f"{CALL.open}\n"]
            case Stage.NAME:
                return [f"{FUNCTION.opener(name)}\n" for name in self.signatures]
            case Stage.KEY:
                return self._key_lines()
            case Stage.VALUE_START:
                parameter = self._parameters.get(self.key)
                return [f"{member}\n" for member in parameter.members] if parameter else []
            case Stage.VALUE:
                return [f"{PARAMETER.close}\n"]
            case Stage.CALL_END:
                return [CALL.close]

    def _key_lines(self) -> list[str]:
        """The missing required keys, or else the call's end, and then the other keys."""
        if self.tool not in self.signatures:
            return []
        missing = {key: parameter for key, parameter in self._parameters.items() if key not in self.given}
        required = [f"{PARAMETER.opener(key)}\n" for key in missing if missing[key].required]
        optional = [f"{PARAMETER.opener(key)}\n" for key in missing if not missing[key].required]
        return (required or [f"{FUNCTION.close}\n"]) + optional

    @property
    def _parameters(self) -> Parameters:
        return self.signatures.get(self.tool, {})


def _name_in(line: str, element: Element) -> str:
    """The name, if the line is an opener of `element`."""
    if line.startswith(element.open) and line.endswith(">"):
        return line[len(element.open) : -1]
    return ""
