"""Decide which of the answer's calls are meant to run.

- After the first code fence, a call is in doubt. It is held, and is an example if a closing fence follows it.
- After a result that the model invented, no call runs: it would act on something that never happened.

The mask draws the same line. It checks every call, and counts them only up to the first fence.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from hermes_xml.parsing.call import Send
from hermes_xml.parsing.calls.output import Block, Fence
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.turn.answer import Answer


class _Remark(NamedTuple):
    finding: Finding
    end: int


@dataclass
class _Doubt:
    """Markup that may turn out to be part of an example."""

    markup: Block | _Remark
    in_fence: bool
    is_example: bool = False


class _Fences:
    """The fences of one character. Models nest them and leave them open, so which are open is only a guess."""

    def __init__(self) -> None:
        self.open: list[Fence] = []
        self._inside: list[_Doubt] = []
        self._outside: list[_Doubt] = []

    def watch(self, doubt: _Doubt) -> None:
        (self._inside if self.open else self._outside).append(doubt)

    def read(self, fence: Fence) -> None:
        """Any fence closes round what is inside a block. What is outside may be followed by a block such as ```py."""
        _make_examples(self._inside)
        if not fence.has_info and not self.open:
            _make_examples(self._outside)
        if self.open and not fence.has_info and len(fence.marks) >= len(self.open[-1].marks):
            self.open.pop()
        else:
            self.open.append(fence)


def _make_examples(doubts: list[_Doubt]) -> None:
    for doubt in doubts:
        doubt.is_example = True
    doubts.clear()


class CallFilter:
    """The `Output` of a turn's answer. All that follows a held call waits behind it, so that the order is kept."""

    def __init__(self, source: Source, answer: Answer) -> None:
        self.called = False
        """Whether the turn has made a call that is in no doubt."""
        self._source = source
        self._answer = answer
        self._fences: dict[str, _Fences] = {}
        self._waiting: deque[_Doubt | str] = deque()
        self._remarks: list[_Doubt] = []
        """Faults in doubt. They hold no text back."""
        self._has_markup_of_call = False
        self._invented = False
        self._stray_is_reported = False

    @property
    def send(self) -> Send | None:
        return None if self._fences or self._invented else self._answer.send

    @property
    def in_fence(self) -> bool:
        return any(fences.open for fences in self._fences.values())

    @property
    def held_length(self) -> int:
        """How many characters have been taken and not yet passed on."""
        return sum(len(self._text_of(item)) for item in self._waiting)

    def text(self, text: str) -> None:
        if self._waiting:
            self._waiting.append(text)
        else:
            self._answer.text(text)

    def fence(self, fence: Fence) -> None:
        self._fences.setdefault(fence.marks[0], _Fences()).read(fence)
        while self._waiting and _is_settled(self._waiting[0]):
            self._pass_on(self._waiting.popleft())

    def block(self, block: Block) -> None:
        self._has_markup_of_call = self._has_markup_of_call or bool(block.calls)
        if self._fences:
            self._waiting.append(self._doubt(block))
        else:
            self._deliver(block)

    def mentioned(self, block: Block) -> None:
        self._report_withheld(block)
        if not all(call.signature for call in block.calls):
            self.remark(Finding("stray_markup", block.start, "a call on lines of its own"), block.end)

    def remark(self, finding: Finding, end: int) -> None:
        remark = _Remark(finding, end)
        is_result = finding.code == "invented_result"
        if is_result and not (self.called or self._has_markup_of_call):
            return
        if not self._fences:
            self._report(remark)
        elif not is_result:
            self._remarks.append(self._doubt(remark))
        elif self.in_fence and not self.called:  # it may be an example's
            self._waiting.append(self._doubt(remark))
        else:  # it waits its turn, since it bears on the calls after it and not on those before
            self._waiting.append(_Doubt(remark, in_fence=False))

    def finish(self, cut: bool) -> None:
        """No closing fence came. If the turn was cut inside a fence, one might have."""
        for doubt in self._remarks:
            self._pass_on(doubt)
        while self._waiting:
            item = self._waiting.popleft()
            if isinstance(item, _Doubt) and item.in_fence and cut:
                item.is_example = True
            self._pass_on(item)

    def _doubt(self, markup: Block | _Remark) -> _Doubt:
        doubt = _Doubt(markup, self.in_fence)
        for fences in self._fences.values():
            fences.watch(doubt)
        return doubt

    def _pass_on(self, item: _Doubt | str) -> None:
        if isinstance(item, str):
            self._answer.text(item)
        elif isinstance(item.markup, _Remark):
            if not item.is_example:
                self._report(item.markup)
        elif item.is_example:
            self._answer.text(self._text_of(item))
            self._report_withheld(item.markup)
        else:
            self._deliver(item.markup)

    def _text_of(self, item: _Doubt | str) -> str:
        if isinstance(item, str):
            return item
        return self._source.slice(item.markup.start, item.markup.end) if isinstance(item.markup, Block) else ""

    def _deliver(self, block: Block) -> None:
        if self._invented:
            self._answer.text(self._source.slice(block.start, block.end))
            return
        self.called = self.called or bool(block.calls)
        self._stray_is_reported = False
        self._answer.block(block)

    def _report_withheld(self, block: Block) -> None:
        """A model may have put a call that it meant to make in a fence, or in a sentence."""
        for call in block.calls:
            if call.signature and not self._invented:
                finding = Finding("withheld_example", block.start, "a call on lines of its own", call.name)
                self._answer.report(finding, block.end)

    def _report(self, remark: _Remark) -> None:
        finding = remark.finding
        # One fault often leaves many lines of markup behind it.
        if self._invented or (finding.code == "stray_markup" and self._stray_is_reported):
            return
        self._invented = finding.code == "invented_result"
        self._stray_is_reported = True
        self._answer.report(finding, remark.end)


def _is_settled(item: _Doubt | str) -> bool:
    return isinstance(item, str) or item.is_example
