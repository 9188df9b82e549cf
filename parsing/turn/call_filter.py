"""Decide which of the answer's calls run.

- An example does not. `markdown.py` tells which calls are examples, and a call is held until it can.
- After a call that is withheld though it may have been meant, none does: it would run without the one before it.
- After a result that the model invented, none does: it would act on something that never happened.

The mask checks every call that may run, and counts them only up to the first fence.
"""

from collections import deque
from typing import NamedTuple

from hermes_xml.grammar.format.tags import VALUE_END
from hermes_xml.parsing.call import Send
from hermes_xml.parsing.calls.blocks import Block
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.turn.answer import Answer
from hermes_xml.parsing.turn.fence_rules import Role
from hermes_xml.parsing.turn.markdown import Markdown, Position

_OWN_LINES = "a call on lines of its own"


class _Remark(NamedTuple):
    finding: Finding
    end: int
    loses_call: bool


class _Held(NamedTuple):
    """Markup that may turn out to be part of an example."""

    markup: Block | _Remark
    position: Position | None
    """It is None for a remark that only waits its turn."""


class CallFilter:
    """The `Output` of a turn's answer. All that follows a held call waits behind it, so that the order is kept."""

    def __init__(self, source: Source, answer: Answer) -> None:
        self.called = False
        """Whether the turn has made a call that is in no doubt."""
        self._source = source
        self._answer = answer
        self._markdown = Markdown()
        self._waiting: deque[_Held | str] = deque()
        self._remarks: list[_Held] = []
        """Faults that may be an example's. They hold no text back."""
        self._has_markup_of_call = False
        self._invented = False
        self._withheld_in_doubt = False
        self._stray_is_reported = False

    @property
    def send(self) -> Send | None:
        return None if self._waiting or self._invented or self._markdown.in_doubt else self._answer.send

    @property
    def runs_calls(self) -> bool:
        return not self._markdown.in_block

    @property
    def in_block(self) -> bool:
        return self._markdown.in_block

    @property
    def in_quote(self) -> bool:
        return self._markdown.in_quote

    @property
    def held_length(self) -> int:
        """How many characters have been taken and not yet passed on."""
        return sum(len(self._text_of(item)) for item in self._waiting)

    def text(self, text: str) -> None:
        self._markdown.text(text)
        if not self._waiting:
            self._answer.text(text)
            return
        self._waiting.append(text)
        self._release()

    def block(self, block: Block) -> None:
        self._has_markup_of_call = self._has_markup_of_call or bool(block.calls)
        position = self._markdown.call(self._source.slice(block.start, block.end))
        self._release()
        if self._waiting or not position.is_plain:
            self._waiting.append(_Held(block, position))
        else:
            self._deliver(block)

    def mentioned(self, block: Block) -> None:
        self._report_withheld(block, _OWN_LINES)
        if not all(call.signature for call in block.calls):
            self.remark(Finding("stray_markup", block.start, _OWN_LINES), block.end)

    def remark(self, finding: Finding, end: int) -> None:
        position = self._markdown.position
        is_set_off = position.is_plain and self.in_block
        remark = _Remark(finding, end, self._is_lost_call(finding) and not is_set_off)
        if finding.code != "invented_result":
            if position.is_plain or finding.code == "withheld_example":
                self._report(remark)
            else:
                self._remarks.append(_Held(remark, position))
        elif self.called or self._has_markup_of_call:
            # It waits its turn, since it bears on the calls after it and not on those before.
            may_be_quoted = self.in_block and not self.called
            self._waiting.append(_Held(remark, position if may_be_quoted else None))
            self._release()

    def finish(self, cut: bool) -> None:
        self._markdown.finish(cut)
        for item in (*self._remarks, *self._waiting):
            position = None if isinstance(item, str) else item.position
            self._pass_on(item, self._markdown.role_at(position) if position else Role.CALL)
        self._waiting.clear()

    def _is_lost_call(self, finding: Finding) -> bool:
        """A spare closer is none, unless it ends a value and its call. Nor is a call that a sentence shows."""
        if finding.code == "stray_markup":
            is_closer = self._source.slice(finding.offset, finding.offset + 2) == "</"
            follows_value = self._source.slice(max(0, finding.offset - len(VALUE_END)), finding.offset) == VALUE_END
            return finding.expected != _OWN_LINES and (follows_value or not is_closer)
        return finding.code in ("cut_call", "unreadable_call")

    def _release(self) -> None:
        """Pass on all that waits for nothing any more."""
        while self._waiting:
            item = self._waiting[0]
            if isinstance(item, str) or item.position is None or item.position.is_plain:
                self._pass_on(self._waiting.popleft(), Role.CALL)
            elif item.position.is_example:
                self._pass_on(self._waiting.popleft(), Role.EXAMPLE)
            else:
                return

    def _pass_on(self, item: _Held | str, role: Role) -> None:
        if isinstance(item, str):
            self._answer.text(item)
        elif isinstance(item.markup, _Remark):
            if role is not Role.EXAMPLE:
                self._report(item.markup)
        elif role is Role.CALL:
            self._deliver(item.markup)
        else:
            self._withhold(item.markup, _OWN_LINES)
            self._withheld_in_doubt |= role is Role.DOUBTFUL and bool(item.markup.calls)

    def _text_of(self, item: _Held | str) -> str:
        if isinstance(item, str):
            return item
        return self._source.slice(item.markup.start, item.markup.end) if isinstance(item.markup, Block) else ""

    def _deliver(self, block: Block) -> None:
        if self._invented or self._withheld_in_doubt:
            self._withhold(block, "no call before it that is withheld")
            return
        self.called = self.called or bool(block.calls)
        self._stray_is_reported = False
        self._answer.block(block)

    def _withhold(self, block: Block, expected: str) -> None:
        self._answer.text(self._source.slice(block.start, block.end))
        self._report_withheld(block, expected)

    def _report_withheld(self, block: Block, expected: str) -> None:
        """A model may have put a call that it meant to make in a fence, or in a sentence."""
        for call in block.calls:
            if call.signature and not self._invented:
                self._answer.report(Finding("withheld_example", block.start, expected, call.name), block.end)

    def _report(self, remark: _Remark) -> None:
        code = remark.finding.code
        if remark.loses_call:
            self._answer.lose_call(remark.finding.offset)
        # One fault often leaves many lines of markup behind it.
        if self._invented or (code == "stray_markup" and self._stray_is_reported):
            return
        self._invented = code == "invented_result"
        self._stray_is_reported |= code != "extra_tag"
        self._answer.report(remark.finding, remark.end)
