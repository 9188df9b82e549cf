"""Where a reader puts what it has read: the answer, or the reasoning."""

from typing import NamedTuple, Protocol

from hermes_xml.parsing.call import Call, Send
from hermes_xml.parsing.causes import Finding


class Block(NamedTuple):
    """A stretch of markup: the whole calls in it, and what was wrong outside them."""

    start: int
    end: int
    calls: list[Call]
    finding: Finding | None = None
    unfinished: Call | None = None
    """The call that was being read when the block was cut."""

    @property
    def is_cut(self) -> bool:
        return self.finding is not None and self.finding.code == "cut_call"


class Output(Protocol):
    @property
    def send(self) -> Send | None:
        """Takes the next call's fragments. It is None where a call must be held until it is whole."""

    @property
    def runs_calls(self) -> bool:
        """Whether a call here is meant to run, whatever prose follows it."""

    @property
    def in_block(self) -> bool:
        """Whether the current line may be in a code block or a block quote."""

    @property
    def in_quote(self) -> bool:
        """Whether it is in a block quote."""

    def text(self, text: str) -> None: ...

    def block(self, block: Block) -> None:
        """Markup that leaves the text."""

    def mentioned(self, block: Block) -> None:
        """Whole calls that stay in the text, since they are part of a sentence."""

    def remark(self, finding: Finding, end: int) -> None:
        """A fault in markup that stays in the text, which has been read up to `end`."""
