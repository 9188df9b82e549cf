"""Read one choice's output, whole or streamed. No other code of the server feeds the parser."""

import time
from collections import defaultdict
from typing import Any

from hermes_xml.grammar.format.tags import FUNCTION, THINK
from hermes_xml.grammar.schema.checking import CheckBudget
from hermes_xml.logits.reasoning import Reason
from hermes_xml.parsing import ArgumentFragment, Event, Override, Parser, Reply
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.parser import collect
from hermes_xml.protocol.repeats import call_key
from hermes_xml.server.reply.deltas import DeltaMessage, deltas_of, new_call_id
from hermes_xml.server.reply.finished import ChoiceEnd, FinishedTurn
from hermes_xml.server.reply.report import PROBLEMS_FIELD, Reporter, problems_for_client
from hermes_xml.server.request.plan import Plan

QUIET_SECONDS = 0.5
"""How long a stream stays silent while the parser holds text back."""


class ChoiceReader:
    """A parser set up by the plan. Its turn is reported once, when it ends."""

    def __init__(self, plan: Plan, request_id: str, reporter: Reporter, budget: CheckBudget, *, streamed: bool) -> None:
        self._plan = plan
        self._request_id = request_id
        self._reporter = reporter
        self._parser = Parser(
            plan.toolset,
            reasoning=plan.turn.reasoning,
            whole_calls=plan.options.whole_calls or not streamed,
            split_reasoning=plan.splitter == "plugin",
            max_calls=plan.turn.max_calls if plan.masked else None,
            budget=budget,
            refuse_steered=plan.options.refuse_steered and not reporter.is_probe,
        )
        self._call_ids: defaultdict[int, str] = defaultdict(new_call_id)
        self._events: list[Event] = []
        self._overrides: list[Override] = []
        self._forced_close: Finding | None = None
        self._last_delta_at: float | None = None
        self.turn: FinishedTurn | None = None

    def add_override(self, override: Override) -> None:
        """Give it before the text of its token."""
        self._overrides.append(override)
        self._parser.overruled(override)

    def add_forced_token(self, offset: int, reason: Reason) -> None:
        """The mask forced a token, to close the reasoning. A budget is the client's own wish, and so no problem."""
        if self._forced_close is None and reason != "thinking_budget":
            self._forced_close = Finding(reason, offset, THINK.close)

    def read_whole(self, text: str, ending: ChoiceEnd) -> FinishedTurn:
        self._keep(self._parser.feed(text) + self._parser.finish(cut=ending.cut))
        return self._finish(ending)

    def read_step(self, text: str, ending: ChoiceEnd | None) -> list[Any]:
        """The deltas for the next piece of a stream. `ending` comes with the last piece."""
        events = self._parser.feed(text)
        if ending is not None:
            events += self._parser.finish(cut=ending.cut)
        self._keep(events)
        deltas = deltas_of(events, self._plan.show_reasoning, self._call_ids)
        if not deltas and (ending is not None or self._owes_sign_of_life()):
            deltas = [DeltaMessage()]
        if deltas or self._last_delta_at is None:
            self._last_delta_at = time.monotonic()
        if ending is not None and (problems := problems_for_client(self._finish(ending))):
            # Sent once, at the end: clients' accumulators cannot add to a list that they do not know.
            setattr(deltas[-1], PROBLEMS_FIELD, problems)
        return deltas

    def _owes_sign_of_life(self) -> bool:
        if self._plan.send_every_step:
            return True
        silent_for = 0.0 if self._last_delta_at is None else time.monotonic() - self._last_delta_at
        return self._plan.toolset is not None and silent_for > QUIET_SECONDS

    def _keep(self, events: list[Event]) -> None:
        self._events += [event for event in events if not isinstance(event, ArgumentFragment)]

    def _finish(self, ending: ChoiceEnd) -> FinishedTurn:
        reply = collect(self._events)
        source = Source()
        source.append(ending.text)
        if self._forced_close:
            reply.problems.append(self._forced_close.locate(source, source.length))
        if repeat := self._repeated_turn(reply, ending.text):
            reply.problems.append(repeat.locate(source, source.length, reply.calls[0].index))
        self.turn = FinishedTurn(
            plan=self._plan,
            request_id=self._request_id,
            ending=ending,
            overrides=tuple(self._overrides),
            reply=reply,
            call_ids=self._call_ids,
        )
        self._reporter.report_turn(self.turn)
        return self.turn

    def _repeated_turn(self, reply: Reply, text: str) -> Finding | None:
        repeated = self._plan.repeated_call
        if not (repeated and reply.calls and call_key(reply.calls[0].name, reply.calls[0].arguments) == repeated):
            return None
        # Counted from the end, as the reasoning may quote such calls.
        namesakes = sum(call.name == repeated.name for call in reply.calls)
        before, *openers = text.rsplit(FUNCTION.opener(repeated.name), namesakes)
        offset = len(before) if openers else 0
        return Finding("repeated_turn", offset, "another call than the last two", repeated.name)
