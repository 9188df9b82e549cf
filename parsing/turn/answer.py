"""Turn the answer's prose and its delivered calls into events."""

from collections.abc import Callable

from hermes_xml.parsing.call import Call, Send
from hermes_xml.parsing.calls.output import Block
from hermes_xml.parsing.causes import STEERED_CALL, Finding
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.cut_ending import cut_ending
from hermes_xml.parsing.events import ArgumentFragment, CallBegin, CallEnd, Event, Text
from hermes_xml.parsing.refused_call import refuse
from hermes_xml.parsing.turn.overrides import OverrideTracker


class Answer:
    """Numbers the calls and keeps their count. White space that only sets a call apart is dropped."""

    def __init__(self, source: Source, events: list[Event], whole_calls: bool, max_calls: int | None) -> None:
        self.overrides = OverrideTracker(source)
        self.before_first: Callable[[], None] | None = None
        """Called when the answer turns out to hold something."""
        self.drops_line_breaks = False
        self._source = source
        self._events = events
        self._whole_calls = whole_calls
        self._max_calls = max_calls
        self._has_refused = False
        self._space: list[str] = []
        self._parting = ""
        self._index = 0
        self._delivered = 0
        self._streaming: Call | None = None
        self._sent: list[str] = []
        self._has_text = self._has_call = self._after_call = False
        self._last_call: tuple[str, str] | None = None
        self._repeats = 0

    @property
    def send(self) -> Send | None:
        return None if self._whole_calls or self._is_full or self._has_refused else self._fragment

    @property
    def _is_full(self) -> bool:
        return self._max_calls is not None and self._delivered >= self._max_calls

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
            if self._is_full:
                self.report(Finding("surplus_call", call.offset, "the end of the turn", call.name), block.end)
            else:
                self._deliver(call, block.end)
        if block.finding:
            self.report(block.finding, block.end)
        # The white space before the first call is enough to part the prose on their two sides.
        if not self._after_call:
            self._parting = "".join(self._space) if self._has_text else ""
        self._space = [self._parting]
        self._after_call = True
        self.drops_line_breaks = not self._has_text or "\n" in self._parting

    def report(self, finding: Finding, end: int) -> None:
        """A fault outside any whole call. A call that was streaming will then never end."""
        if finding.code == "cut_call":
            self._has_call = True  # that says more than `empty_turn` would
        index = self._index if self._streaming else None
        if call := self._streaming:
            self._fragment(call, cut_ending("".join(self._sent), call.signature))
            self._next_call()
        self._events.append(finding.locate(self._source, end, index))

    def finish(self) -> None:
        end = self._source.length
        if not self._after_call and (space := "".join(self._space)):
            self._events.append(Text(space))
        if finding := self.overrides.outside_calls():
            self.report(finding, end)
        if not self._has_text and not self._has_call:
            self.report(Finding("empty_turn", end, "content or a call"), end)

    def _wake(self) -> None:
        if self.before_first:
            before_first, self.before_first = self.before_first, None
            before_first()

    def _fragment(self, call: Call, text: str) -> None:
        if self._streaming is None:
            self._wake()
            self._streaming = call
            self._events.append(CallBegin(self._index, call.name))
        self._sent.append(text)
        self._events.append(ArgumentFragment(self._index, text))

    def _next_call(self) -> None:
        self._index += 1
        self._streaming = None
        self._sent.clear()

    def _deliver(self, call: Call, end: int) -> None:
        call.finish()
        call.findings += self.overrides.inside(call, end)
        arguments = call.arguments
        written = call.name, arguments
        if reasons := self._reasons_to_refuse(call):
            self._has_refused = True
            call.name, arguments = refuse(call, reasons)
        if not self._streaming:  # It is sent without the repeated keys that a stream cannot take back.
            self._fragment(call, arguments)
        elif reasons:  # The spoiled values follow those that were sent, and win.
            self._fragment(call, f"{call.unsent.removesuffix('}')}, {arguments.removeprefix('{')}")
        else:
            self._fragment(call, call.unsent)
        findings = call.findings.copy()
        self._repeats = self._repeats + 1 if written == self._last_call else 0
        if self._repeats == 1:
            findings.append(Finding("repeated_call", call.offset, "another call", call.name))
        self._events.extend(finding.locate(self._source, end, self._index) for finding in findings)
        self._events.append(CallEnd(self._index, call.name, arguments, call.outcome))
        self._last_call = written
        self._delivered += 1
        self._has_call = True
        self._next_call()

    def _reasons_to_refuse(self, call: Call) -> list[Finding]:
        """A later call may depend on a refused one, as `rm` does on `cd`."""
        if not call.tools.refuse_steered:
            return []
        reasons = [finding for finding in call.findings if finding.code in STEERED_CALL]
        if self._has_refused and not reasons:
            reasons = [Finding("after_refused_call", call.offset, "no refused call before it", call.name)]
            call.findings += reasons
        return reasons
