"""Turn the answer's prose and its calls into events, and refuse the calls that must not run."""

from collections.abc import Callable
from typing import NamedTuple

from hermes_xml.parsing.call import Call, Send
from hermes_xml.parsing.calls.blocks import Block
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.doubts import doubts_inside
from hermes_xml.parsing.events import ArgumentFragment, CallBegin, CallEnd, Event, RefusedCall, Text
from hermes_xml.parsing.loose_json import json_string, without_surrogates
from hermes_xml.parsing.refusals import cut_ending, notice_for
from hermes_xml.parsing.turn.overrides import OverrideTracker

_SHOWN_OF_LOOP = 500


class _Loss(NamedTuple):
    """A call that did not run. A later one may depend on it, as `rm` does on `cd`."""

    offset: int
    given_up: Call | None
    """What was read of it, if the model may yet write it again."""


class Answer:
    """Numbers the calls and keeps their count. White space that only sets a call apart is dropped."""

    def __init__(self, source: Source, events: list[Event], whole_calls: bool, max_calls: int | None) -> None:
        self.overrides = OverrideTracker(source)
        self.closes: list[Finding] = []
        """What the mask has closed. They are reported last."""
        self.forced_end: Finding | None = None
        """Why the mask ended the turn inside a call, if it did."""
        self.before_first: Callable[[], None] | None = None
        """Called when the answer turns out to hold something."""
        self.drops_line_breaks = False
        self._source = source
        self._events = events
        self._whole_calls = whole_calls
        self._max_calls = max_calls
        self._losses: list[_Loss] = []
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
        return None if self._whole_calls or self._is_full or self._losses else self._fragment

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
                self._turn_away(call, block.end)
            else:
                self._deliver(call, block)
        if block.finding and block.unfinished and not self._is_full:
            self._refuse_unfinished(block.unfinished, block.finding, block.end)
        elif block.finding:
            self.report(block.finding, block.end)
        if block.is_cut:
            self.lose_call(block.start, block.unfinished)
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
        if self._streaming:
            self._break_off(self._streaming)
            self._next_call()
        self._events.append(finding.locate(self._source, end, index))

    def lose_call(self, offset: int, given_up: Call | None = None) -> None:
        """No call after `offset` runs, unless it is `given_up` written again."""
        self._losses.append(_Loss(offset, given_up))

    def finish(self) -> None:
        end = self._source.length
        if not self._after_call and (space := "".join(self._space)):
            self._events.append(Text(space))
        if finding := self.overrides.outside_calls():
            self.report(finding, end)
        if not self._has_text and not self._has_call:
            self.report(Finding("empty_turn", end, "content or a call"), end)
        for finding in filter(None, (*self.closes, self.forced_end)):
            self.report(finding._replace(offset=min(finding.offset, end)), end)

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

    def _break_off(self, call: Call) -> None:
        self._fragment(call, cut_ending("".join(self._sent), call.signature))

    def _deliver(self, call: Call, block: Block) -> None:
        self._delivered += 1
        call.finish()
        call.findings += self.overrides.inside(call, block.start, block.end)
        call.findings += list(doubts_inside(call))
        if reasons := self._reasons_to_refuse(call):
            self._refuse(call, reasons, call.findings, block.end)
            self.lose_call(call.offset)
            return
        arguments = call.arguments
        # If it is sent at once, that is without the repeated keys that a stream cannot take back.
        self._fragment(call, call.unsent if self._streaming else arguments)
        outcome = call.outcome  # a repeat is no fault of the call
        self._repeats = self._repeats + 1 if (call.name, arguments) == self._last_call else 0
        self._last_call = call.name, arguments
        if self._repeats == 1:
            call.findings.append(Finding("repeated_call", call.offset, "another call", call.name))
        self._end_call(CallEnd(self._index, call.name, arguments, outcome), call.findings, block.end)

    def _reasons_to_refuse(self, call: Call) -> list[Finding]:
        reasons = [finding for finding in call.findings if finding.code in ("doubtful_call", *call.refusal_codes)]
        if not reasons and self._follows_loss(call):
            reasons = [Finding("after_refused_call", call.offset, "no call before it that did not run", call.name)]
            call.findings += reasons
        return reasons

    def _follows_loss(self, call: Call) -> bool:
        while self._losses and (given_up := self._losses[-1].given_up) and call.restarts(given_up):
            self._losses.pop()
        return any(loss.offset < call.offset for loss in self._losses)

    def _turn_away(self, call: Call, end: int) -> None:
        """The model is told of a cap once. A client that asked for one call gets no second, refused or not."""
        finding = Finding("surplus_call", call.offset, "the end of the turn", call.name)
        if self._delivered == self._max_calls != 1:
            self._refuse(call, [finding], [finding], end)
            self._delivered += 1
        else:
            self.report(finding, end)

    def _refuse_unfinished(self, call: Call, finding: Finding, end: int) -> None:
        if self.forced_end and end == self._source.length:
            finding = finding._replace(code=self.forced_end.code, expected=self.forced_end.expected)
            self.forced_end = None
            # To read its loop again would set the model off again.
            if finding.key and len(text := call.string_of(finding.key) or "") > _SHOWN_OF_LOOP:
                call.record(finding.key, json_string(text[:_SHOWN_OF_LOOP] + "…"))
        self._refuse(call, [finding], [finding], end)

    def _refuse(self, call: Call, reasons: list[Finding], findings: list[Finding], end: int) -> None:
        if self._streaming:
            self._break_off(call)
        notice = without_surrogates(notice_for(reasons))
        self._end_call(RefusedCall(self._index, call.name, call.arguments, reasons[0].code, notice), findings, end)

    def _end_call(self, event: CallEnd | RefusedCall, findings: list[Finding], end: int) -> None:
        self._events.extend(finding.locate(self._source, end, self._index) for finding in findings)
        self._events.append(event)
        self._has_call = True
        self._next_call()
