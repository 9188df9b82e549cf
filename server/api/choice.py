"""Read one choice's output, whole or streamed. Every reply that a client gets is read here."""

import time
from collections.abc import Iterator

from hermes_xml.grammar.format.tags import FUNCTION
from hermes_xml.grammar.schema.checking import CheckBudget
from hermes_xml.parsing import (
    ArgumentFragment,
    CallBegin,
    Event,
    ForcedClose,
    Override,
    Parser,
    Problem,
    Reasoning,
    RefusedCall,
    Reply,
    Text,
)
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.parser import collect
from hermes_xml.protocol.refused_call import SentCall, as_sent
from hermes_xml.protocol.repeats import call_key
from hermes_xml.server.api.plan import Plan
from hermes_xml.server.api.report import PROBLEMS_FIELD, Reporter, problems_for_client
from hermes_xml.server.api.turn import ChoiceEnd, DeltaMessage, FinishedTurn, deltas_of, new_call_id
from hermes_xml.server.vllm_types import Delta

QUIET_SECONDS = 0.5
"""How long a stream stays silent while the parser holds text back."""


class Lead:
    """Beside a response format, prose that leads to a call or the answer is reasoning. This holds it until then."""

    def __init__(self) -> None:
        self._held: list[str] = []
        self._has_call = False

    def pass_on(self, events: list[Event]) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Text):
                self._held.append(event.text)
            self._has_call |= isinstance(event, CallBegin | RefusedCall)
            if self._has_call and self._held:
                yield Reasoning(self._take())
            if not isinstance(event, Text):
                yield event

    def end(self, last_events: list[Event], answer_follows: bool) -> list[Event]:
        events = list(self.pass_on(last_events))
        if not answer_follows:
            return [*events, Text(self._take())]
        return [*(event for event in events if not _says_empty(event)), Reasoning(self._take())]

    def _take(self) -> str:
        text = "".join(self._held).strip()
        self._held.clear()
        return text


def _says_empty(event: Event) -> bool:
    return isinstance(event, Problem) and event.code == "empty_turn"


class ChoiceReader:
    """A parser set up by the plan. Its turn is reported once, when it ends."""

    def __init__(
        self, plan: Plan, request_id: str, reporter: Reporter, budget: CheckBudget, user_agent: str, *, streamed: bool
    ) -> None:
        self._plan = plan
        self._request_id = request_id
        self._reporter = reporter
        self._user_agent = user_agent
        self._parser = Parser(
            plan.toolset,
            reasoning=plan.turn.reasoning,
            whole_calls=plan.options.whole_calls or not streamed,
            split_reasoning=plan.splitter == "plugin",
            max_calls=plan.turn.max_calls if plan.masked else None,
            budget=budget,
            refuse_steered=plan.options.refuse_steered and plan.masked and not reporter.is_probe,
            refuse_undeclared=plan.refuse_undeclared,
        )
        self._call_ids: dict[int, str] = {}
        self._refusals: dict[int, SentCall] = {}
        self._events: list[Event] = []
        self._overrides: list[Override] = []
        self._closes: list[ForcedClose] = []
        self._lead = Lead() if plan.answer_format else None
        self._length = 0
        self._answer_start: int | None = None
        self._first_pass_tokens = 0
        self._forced_token_indices: set[int] = set()
        self._loop_in_answer: Finding | None = None
        self._last_delta_at: float | None = None
        self.watched_tokens = 0
        """For how many tokens a worker has said whether the mask overrode the model."""
        self.turn: FinishedTurn | None = None

    def add_override(self, index: int, override: Override) -> None:
        """Give it before the text of its token, whose `index` counts from the start of the engine's request."""
        self._forced_token_indices.add(self._first_pass_tokens + index)
        if self._answer_start is None:  # To be led into the format is no problem.
            self._overrides.append(override)
            self._parser.overruled(override)

    def add_forced_token(self, index: int, close: ForcedClose) -> None:
        """Likewise. A close begins at the first token that is forced for its reason."""
        self._forced_token_indices.add(self._first_pass_tokens + index)
        if self._answer_start is not None:  # The parser does not read a second pass.
            self._loop_in_answer = Finding("answer_loop", self._answer_start + close.offset, "the answer's end")
        elif not self._closes or self._closes[-1].reason != close.reason:
            self._closes.append(close)
            self._parser.forced(close)

    def require_watched(self, token_count: int) -> None:
        if self.watched_tokens < token_count:
            self._parser.unwatched()

    def begin_answer_at(self, offset: int, token_count: int) -> None:
        """From there on the text is a second pass's, in the response format. The token before that was put in."""
        self._answer_start, self._first_pass_tokens = offset, token_count
        self._forced_token_indices.add(token_count - 1)

    def read_whole(self, text: str, ending: ChoiceEnd) -> FinishedTurn:
        self._read(text, ending)
        return self._finish(ending)

    def read_step(self, text: str, ending: ChoiceEnd | None) -> list[Delta]:
        """The deltas for the next piece of a stream. `ending` comes with the last piece."""
        deltas = deltas_of(self._read(text, ending), self._plan.show_reasoning, self._call_ids, self._refusals)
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

    def _read(self, text: str, ending: ChoiceEnd | None) -> list[Event]:
        text = text.removesuffix(ending.stop_text) if ending else text
        if self._lead:
            events = self._read_lead(self._lead, text, ending)
        elif self._answer_start is not None:
            events = [Text(text)]
        else:
            events = self._parser.feed(text) + (self._parser.finish(ending.cut) if ending else [])
        for event in events:
            if isinstance(event, CallBegin):
                self._call_ids[event.index] = new_call_id()
            elif isinstance(event, RefusedCall):
                self._refuse(event)
        self._events += [event for event in events if not isinstance(event, ArgumentFragment)]
        return events

    def _read_lead(self, lead: Lead, text: str, ending: ChoiceEnd | None) -> list[Event]:
        start, self._length = self._length, self._length + len(text)
        if self._answer_start is not None and self._length >= self._answer_start:
            self._lead = None
            prose, answer = text[: self._answer_start - start], text[self._answer_start - start :]
            return [*lead.end(self._parser.feed(prose) + self._parser.finish(), answer_follows=True), Text(answer)]
        if ending:
            return lead.end(self._parser.feed(text) + self._parser.finish(ending.cut), answer_follows=False)
        return list(lead.pass_on(self._parser.feed(text)))

    def _refuse(self, refused: RefusedCall) -> None:
        """A call that has begun to stream keeps its id and its name, and has had an ending that cannot fit."""
        if refused.index not in self._call_ids:
            signatures = self._plan.toolset.signatures if self._plan.toolset else {}
            self._refusals[refused.index] = sent = as_sent(refused, signatures.get(refused.name), self._user_agent)
            self._call_ids[refused.index] = sent.id

    def _finish(self, ending: ChoiceEnd) -> FinishedTurn:
        reply = collect(self._events)
        source = Source()
        source.append(ending.text)
        for name, _ in self._plan.toolset.skipped if self._plan.toolset else ():
            finding = Finding("unwritable_tool", 0, "a name and required keys that can stand in a tag", name)
            reply.problems.append(finding.locate(source, 0))
        if self._loop_in_answer:
            reply.problems.append(self._loop_in_answer.locate(source, source.length))
        if repeat := self._repeated_turn(reply, ending.text):
            reply.problems.append(repeat.locate(source, source.length, reply.calls[0].index))
        was_watched = ending.tokens is not None and self.watched_tokens >= ending.tokens
        self.turn = FinishedTurn(
            plan=self._plan,
            request_id=self._request_id,
            ending=ending,
            overrides=tuple(self._overrides),
            forced_token_indices=sorted(self._forced_token_indices) if was_watched else None,
            reply=reply,
            call_ids=self._call_ids,
            refusals=self._refusals,
        )
        self._reporter.report_turn(self.turn)
        return self.turn

    def _repeated_turn(self, reply: Reply, text: str) -> Finding | None:
        if not (self._plan.next_in_cycle and reply.calls):
            return None
        repeated = call_key(reply.calls[0].name, reply.calls[0].arguments)
        if repeated not in self._plan.next_in_cycle:
            return None
        # Counted from the end, as the reasoning may quote such calls.
        namesakes = sum(call.name == repeated.name for call in reply.calls)
        before, *openers = text.rsplit(FUNCTION.opener(repeated.name), namesakes)
        offset = len(before) if openers else 0
        return Finding("repeated_turn", offset, "a call that leaves the cycle", repeated.name)
