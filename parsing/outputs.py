"""Where prose and calls go: to the answer, or to the reasoning, where a call is only a draft."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from hermes_xml.parsing.call import Call
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.events import ArgumentFragment, CallBegin, CallEnd, Event, Reasoning, Text


class Block(NamedTuple):
    """A stretch of markup: the whole calls in it, and what was wrong outside them."""

    start: int
    end: int
    calls: list[Call]
    finding: Finding | None = None


class Output(Protocol):
    send: Callable[[str, str], None] | None

    def text(self, text: str) -> None: ...

    def block(self, block: Block) -> None:
        """Markup that leaves the text."""

    def unreadable(self, finding: Finding, end: int) -> None:
        """Markup that stays in the text."""


class Answer:
    """White space that only separates calls from prose, or from each other, is dropped."""

    def __init__(self, source: Source, events: list[Event], whole_calls: bool) -> None:
        self.send: Callable[[str, str], None] | None = None if whole_calls else self._fragment
        self.before_first: Callable[[], None] | None = None
        """Called when the answer turns out to hold something."""
        self.drops_line_breaks = False
        self._source = source
        self._events = events
        self._space: list[str] = []
        self._parting = ""
        self._index = 0
        self._begun = self._has_text = self._has_call = self._after_call = False
        self._last_call: tuple[str, str] | None = None
        self._repeats = 0

    def text(self, text: str) -> None:
        if self.drops_line_breaks:
            text = text.lstrip("\r\n")
            self.drops_line_breaks = not text
        words = text.rstrip()
        if words:
            self._wake()
            self._events.append(Text("".join(self._space) + words))
            self._space.clear()
            self._has_text, self._after_call = True, False
        if len(words) < len(text):
            self._space.append(text[len(words) :])

    def block(self, block: Block) -> None:
        self._wake()
        for call in block.calls:
            self._deliver(call, block.end)
        if block.finding:
            self.unreadable(block.finding, block.end)
        # The white space before the first call is enough to part the prose on their two sides.
        if not self._after_call:
            self._parting = "".join(self._space) if self._has_text else ""
        self._space = [self._parting]
        self._after_call = True
        self.drops_line_breaks = not self._has_text or "\n" in self._parting

    def unreadable(self, finding: Finding, end: int) -> None:
        self._has_call |= finding.code == "cut_call"  # that says more than `empty_turn` would
        self._index += self._begun
        self._begun = False
        self._events.append(finding.locate(self._source, end))

    def finish(self) -> None:
        if not self._after_call and (space := "".join(self._space)):
            self._events.append(Text(space))
        if not self._has_text and not self._has_call:
            end = self._source.length
            self._events.append(Finding("empty_turn", end, "content or a call").locate(self._source, end))

    def _wake(self) -> None:
        if self.before_first:
            before_first, self.before_first = self.before_first, None
            before_first()

    def _fragment(self, name: str, text: str) -> None:
        if not self._begun:
            self._wake()
            self._begun = True
            self._events.append(CallBegin(self._index, name))
        self._events.append(ArgumentFragment(self._index, text))

    def _deliver(self, call: Call, end: int) -> None:
        call.finish()
        arguments = call.arguments
        # A call that was held back is sent without the repeated keys that a stream cannot take back.
        self._fragment(call.name, call.unsent if self._begun else arguments)
        self._events.extend(finding.locate(self._source, end) for finding in call.findings)
        self._repeats = self._repeats + 1 if (call.name, arguments) == self._last_call else 0
        if self._repeats == 1:
            self._events.append(
                Finding("repeated_call", call.offset, "another call", call.name).locate(self._source, end)
            )
        self._events.append(CallEnd(self._index, call.name, arguments, call.outcome))
        self._last_call = call.name, arguments
        self._index += 1
        self._begun, self._has_call = False, True


class Thought:
    """Calls are held while nothing but white space follows them. If anything does, they were drafts, and are text."""

    send: Callable[[str, str], None] | None = None

    def __init__(self, source: Source, events: list[Event], split: bool) -> None:
        self._source = source
        self._events = events
        self._event = Reasoning if split else Text
        self._held: list[Block | str] = []

    def text(self, text: str) -> None:
        if self._held and not text.strip():
            self._held.append(text)
            return
        self.drop_drafts()
        self._events.append(self._event(text))

    def block(self, block: Block) -> None:
        self._held.append(block)

    def unreadable(self, finding: Finding, end: int) -> None:
        pass

    def close(self, tag: str) -> None:
        """The reasoning has ended with its tag. `tag` is what the content shows of that."""
        blocks = [block for block in self._held if isinstance(block, Block)]
        if any(block.finding and block.finding.code == "cut_call" for block in blocks):
            self.drop_drafts()
        if tag and self._held:
            self._held.append(tag)
        elif tag:
            self._events.append(Text(tag))

    def drop_drafts(self) -> None:
        for item in self._held:
            self._events.append(
                self._event(item if isinstance(item, str) else self._source.slice(item.start, item.end))
            )
        self._held.clear()

    def end_turn(self, answer: Answer, cut: bool) -> None:
        """Deliver the calls that the turn ended on. In a cut turn the model might yet have dropped them."""
        answer.before_first = None
        for item in self._held:
            if isinstance(item, str):
                if item.strip():
                    self._events.append(Text(item))
            elif cut and item.calls:
                self._events.append(self._event(self._source.slice(item.start, item.end)))
                answer.unreadable(Finding("cut_call", item.start, "the end of the turn", item.calls[0].name), item.end)
            else:
                for call in item.calls:
                    call.note("call_in_reasoning", item.start, "</think> before the call")
                answer.block(item)
