"""Where in a tool's schema a rule is being written, and the record of what the rules leave unenforced."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from hermes_xml.grammar import limits
from hermes_xml.grammar.format.turn import Level
from hermes_xml.grammar.schema.keywords import is_promised

OVER_BUDGET = "cost_limit"
"""Stands for the keyword where a whole tool was relaxed, to keep the grammar quick to compile."""


class Relaxed(NamedTuple):
    """A keyword that the level promises and the mask does not enforce, or only in part."""

    tool: str
    path: str
    """The parameter, as in `edits[].range.start`; empty for the arguments as a whole."""
    keyword: str
    reason: str


@dataclass(frozen=True)
class SchemaLocation:
    """A tool's arguments, or one value in them."""

    tool: str
    level: Level
    relaxed: dict[Relaxed, None]
    """The reports so far, in order. All the locations in a tool share it."""
    path: str = ""
    strict: bool = False
    """The tool is strict, so no required key may go unenforced."""

    @property
    def enforces_bounds(self) -> bool:
        """Whether bounds, lengths, counts and patterns are enforced."""
        return self.level == "schema"

    def key(self, key: str) -> "SchemaLocation":
        return self._at(f"{self.path}.{key}" if self.path else key)

    def other_key(self) -> "SchemaLocation":
        return self.key("*")

    def item(self) -> "SchemaLocation":
        return self._at(f"{self.path}[]")

    def report(self, keyword: str, reason: str) -> None:
        # What `types` leaves to the parser is no relaxation.
        if is_promised(keyword, self.level):
            self.relaxed[Relaxed(self.tool, self.path, keyword, reason)] = None

    def _at(self, path: str) -> "SchemaLocation":
        return replace(self, path=path[: limits.MAX_PATH])
