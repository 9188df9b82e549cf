"""The incremental parser: text in, events out. It does no I/O, and raises for no text."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from hermes_xml.grammar import ForcedClose, Override, ReasoningState, Toolset
from hermes_xml.grammar.format.markup import CALL_OPENERS
from hermes_xml.grammar.format.reasoning import MAX_SPAN, is_quoted
from hermes_xml.grammar.format.tags import FUNCTION, THINK
from hermes_xml.grammar.schema.checking import CheckBudget
from hermes_xml.parsing.call import Tools
from hermes_xml.parsing.calls.blocks import Output
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import WHITE_SPACE, Cursor, Reads, Source
from hermes_xml.parsing.events import CallEnd, Event, Problem, Reasoning, RefusedCall, Text
from hermes_xml.parsing.turn.answer import Answer
from hermes_xml.parsing.turn.call_filter import CallFilter
from hermes_xml.parsing.turn.prose import ProseReader
from hermes_xml.parsing.turn.reasoning import ReasoningOutput

_logger = logging.getLogger("vllm.hermes_xml.parsing")  # under vLLM's logger, so that a server's log shows it
_CALL_OPENER = re.compile("|".join(CALL_OPENERS))
_THINK_CLOSER_AT_LINE_EDGE = re.compile(f"^{THINK.close}|{THINK.close}$|(?<=[.>]){THINK.close}(?!`)", re.MULTILINE)
_THINK_OPENER_AT_LINE_EDGE = re.compile(f"^{THINK.open}|{THINK.open}$", re.MULTILINE)
# What is expected in place of each loop that is past the reasoning.
_INSTEAD = {"answer_loop": "a call or the turn's end", "value_loop": "the value's end", "call_cycle": "the turn's end"}


class Parser:
    """Reads one assistant turn. Any split of the text gives the same calls, content, reasoning and problems.

    With no `toolset`, nothing is a call. `reasoning` says where the prompt left the model. With `whole_calls`, a call
    is sent in one fragment once it is complete. Without `split_reasoning`, the reasoning and its tags are `Text`.
    Calls past `max_calls` are reported, and not delivered. The parsers of one request's choices share a `budget`.
    With `refuse_steered`, a call in which the mask changed a key or a value is refused. With `refuse_undeclared`,
    so is a call to a tool that is not in `toolset`.
    """

    def __init__(
        self,
        toolset: Toolset | None,
        *,
        reasoning: ReasoningState = "closed",
        whole_calls: bool = False,
        split_reasoning: bool = True,
        max_calls: int | None = None,
        budget: CheckBudget | None = None,
        refuse_steered: bool = False,
        refuse_undeclared: bool = False,
    ) -> None:
        budget = budget or CheckBudget()
        self._tools = Tools(toolset.signatures, budget, refuse_steered, refuse_undeclared) if toolset else None
        self._split = split_reasoning
        self._source = Source()
        self._events: list[Event] = []
        self._answer = Answer(self._source, self._events, whole_calls, max_calls)
        self._filter = CallFilter(self._source, self._answer)
        self._cursor = Cursor(self._source, 0)
        self._prose: ProseReader | None = None
        self._closed_at: int | None = None
        self._steps = self._turn(reasoning)
        self._broken = False

    def overruled(self, override: Override) -> None:
        """Say where the mask forbade the model's top token, before that token's text is fed."""
        self._answer.overrides.add(override)

    def forced(self, close: ForcedClose) -> None:
        """Say where the mask began to force a close, before that text is fed."""
        if close.reason in ("value_loop", "call_cycle"):
            self._answer.forced_end = Finding(close.reason, close.offset, _INSTEAD[close.reason])
            return
        if close.reason != "answer_loop":
            self._closed_at = close.offset
        if close.reason != "thinking_budget":  # which is the client's own wish
            self._answer.closes.append(Finding(close.reason, close.offset, _INSTEAD.get(close.reason, THINK.close)))

    def unwatched(self) -> None:
        """Say that overrides may go unseen from here on, so that `refuse_steered` cannot vouch for any call."""
        self._answer.overrides.is_complete = False

    def feed(self, text: str) -> list[Event]:
        if self._cursor.ended:
            raise RuntimeError("the turn is finished; make a new Parser for the next")
        if not text:
            return []
        if self._broken:
            return [Text(text)]
        self._source.append(text)
        self._cursor.feed(text)
        return self._resume()

    def finish(self, cut: bool = False) -> list[Event]:
        """End the turn. `cut` says that it did not end by the model's own stop token."""
        loops = [close.offset for close in self._answer.closes if close.code == "answer_loop"]
        was_ended_by_mask = self._answer.forced_end is not None or loops[-1:] == [self._source.length]
        self._cursor.ended, self._cursor.cut = True, cut or was_ended_by_mask
        return self._resume()

    def _resume(self) -> list[Event]:
        try:
            next(self._steps, None)
        except Exception as error:  # one turn's fault must not end its stream, or lose its text
            _logger.exception("hermes-xml: the parser failed; the rest of the turn comes back as content")
            self._broken = True
            start = self._prose.passed_on - self._filter.held_length if self._prose else 0
            end = self._source.length
            finding = Finding("internal_error", start, f"no {type(error).__name__}")
            self._events += [finding.locate(self._source, end), Text(self._source.slice(start, end))]
        events = self._events.copy()
        self._events.clear()
        return events

    def _read(self, cursor: Cursor, output: Output, after_reasoning: bool = False) -> Reads[None]:
        self._prose = ProseReader(cursor, self._tools, output, after_reasoning)
        return self._prose.read()

    def _turn(self, reasoning: ReasoningState) -> Reads[None]:
        cursor, answer = self._cursor, self._answer
        opened = yield from self._think_tag()
        output = ReasoningOutput(self._source, self._events, answer, self._split)
        if opened or reasoning == "open":
            if (yield from self._reasoning(output)):
                yield from output.close(cursor, self._closed_at)
            self._filter.called = output.holds_call
            answer.before_first = output.give_way
            answer.drops_line_breaks = self._split
        after_reasoning = self._split and (opened or reasoning != "optional")
        yield from self._read(cursor, self._filter, after_reasoning)
        self._filter.finish(cursor.cut)
        output.end_turn(cursor.cut)
        answer.finish()

    def _think_tag(self) -> Reads[bool]:
        cursor = self._cursor
        yield from cursor.skip(WHITE_SPACE)
        if not (yield from cursor.take(THINK.open)):
            cursor.seek(0)
            return False
        if not self._split:
            self._events.append(Text(cursor.since(0)))
        return True

    def _reasoning(self, output: ReasoningOutput) -> Reads[bool]:
        """Read to </think>, and say if it came. Unless quoted it counts anywhere, as a budget may force it."""
        outer = self._cursor
        inner = Cursor(self._source, outer.offset)
        steps = self._read(inner, output)
        while True:
            text, found = outer.take_before(THINK.close)
            inner.feed(text)
            if found and (yield from _is_quoted(outer)):
                inner.feed((yield from outer.take(THINK.close)))
                next(steps, None)
                continue
            inner.ended = found or outer.ended
            inner.cut = outer.cut and not found
            if found:
                outer.advance(len(THINK.close))
            next(steps, None)
            if inner.ended:
                return found
            yield


def _is_quoted(cursor: Cursor) -> Reads[bool]:
    """Whether the </think> that comes next is."""
    before = cursor.since(max(0, cursor.offset - MAX_SPAN))
    while True:
        after = cursor.window[cursor.index + len(THINK.close) : cursor.index + MAX_SPAN]
        if (verdict := is_quoted(before, after, is_last=cursor.ended)) is not None:
            return verdict
        yield


@dataclass(frozen=True)
class Reply:
    """A whole turn. Only its `calls` may run."""

    content: str = ""
    reasoning: str = ""
    calls: list[CallEnd] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    refused: list[RefusedCall] = field(default_factory=list)


def parse(
    text: str,
    toolset: Toolset | None,
    *,
    reasoning: ReasoningState | None = None,
    cut: bool = False,
    split_reasoning: bool = True,
    max_calls: int | None = None,
    overrides: Iterable[Override] = (),
    closes: Iterable[ForcedClose] = (),
    refuse_steered: bool = False,
) -> Reply:
    """Read a whole turn: the streaming parser, fed once.

    With no `reasoning`, a call before a </think> is taken to be part of the reasoning, though no <think> opens that.
    """
    parser = Parser(
        toolset,
        reasoning=reasoning or ("open" if _CALL_OPENER.search(unopened_reasoning(text)) else "closed"),
        whole_calls=True,
        split_reasoning=split_reasoning,
        max_calls=max_calls,
        refuse_steered=refuse_steered,
    )
    for override in overrides:
        parser.overruled(override)
    for close in closes:
        parser.forced(close)
    return collect(parser.feed(text) + parser.finish(cut))


def unopened_reasoning(text: str) -> str:
    """The text up to the first </think> that is neither spoken of nor in a call. It is empty if there is none, or if
    a <think> opens that block.
    """
    for closer in _THINK_CLOSER_AT_LINE_EDGE.finditer(text):
        before = text[: closer.end()]
        if before.rfind(FUNCTION.stem) <= before.rfind(FUNCTION.close):
            return "" if _THINK_OPENER_AT_LINE_EDGE.search(before) else before
    return ""


def collect(events: list[Event]) -> Reply:
    return Reply(
        content="".join(event.text for event in events if isinstance(event, Text)),
        reasoning="".join(event.text for event in events if isinstance(event, Reasoning)),
        calls=[event for event in events if isinstance(event, CallEnd)],
        problems=[event for event in events if isinstance(event, Problem)],
        refused=[event for event in events if isinstance(event, RefusedCall)],
    )
