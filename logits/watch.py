"""Decide when the mask must end what the model is writing, and with which tokens. Pure code, which sees token ids.

All state follows from the tokens so far. So drafts, beams and their rollback need nothing more.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hermes_xml.grammar import ReasoningState
from hermes_xml.grammar.format.override import CloseReason
from hermes_xml.grammar.format.tags import CALL, THINK
from hermes_xml.logits.loops import CALL_WINDOW, LONGEST_CYCLE, PROSE_WINDOW, LoopDetector, ends_in_cycle
from hermes_xml.logits.zones import Zone, ends_in_character, ends_in_tag, has_named_a_tool, zones_after

CLOSING_SENTENCE = "That is enough thinking. I will act on what I have."
"""A model answers better after a sentence than after a bare closer."""

ANSWER_RESERVE = 2048
"""The tokens that are kept back for the answer, of a limit that is at least twice as large."""
LINE_GRACE = 32
"""How many tokens a close waits for the end of a line."""
CALL_GRACE = ANSWER_RESERVE // 2
"""How many it waits for the end of a call in the reasoning."""
STRIDE = 32
"""Until a close is due, tokens are read so many at a time. One by one they would cost as much as the mask."""
LOOK_DELAY = STRIDE // 2
"""Where no close can fall due, they are read this much later. By then none is a draft, so none is read twice."""

_KEPT_CALLS = 4 * LONGEST_CYCLE

Tokens = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one turn is held to."""

    close_loops: bool = True
    max_tokens: int | None = None
    """The most tokens that the turn may have, if the reasoning is to be closed before that."""
    thinking_budget: int | None = None
    """The tokens of reasoning that are left."""

    def deadline(self) -> "_Due | None":
        """After how many tokens the reasoning must be closed, and why."""
        deadlines = []
        if self.thinking_budget is not None:
            deadlines.append(_Due(self.thinking_budget, "thinking_budget"))
        if self.max_tokens is not None and self.max_tokens >= 2 * ANSWER_RESERVE:
            deadlines.append(_Due(self.max_tokens - ANSWER_RESERVE, "reasoning_limit"))
        return min(deadlines, key=lambda deadline: deadline.length, default=None)


class Spelling:
    """What is needed of a tokenizer. `pieces` has the bytes of each token, and `encode` adds no special tokens.

    `closer` is an operator's own text for the end of the reasoning.
    """

    def __init__(
        self, pieces: Sequence[bytes], encode: Callable[[str], list[int]], stop_token: int, closer: str | None = None
    ) -> None:
        self.pieces = pieces
        self.stop_token = stop_token
        self.call_opener = tuple(encode(f"{CALL.open}\n"))
        texts = {False: closer or f"{CLOSING_SENTENCE}\n{THINK.close}", True: closer or THINK.close}
        self._closers = {
            (is_brief, lead): tuple(encode(lead + text)) for is_brief, text in texts.items() for lead in ("", "\n")
        }

    def closer(self, *, is_brief: bool, starts_line: bool) -> Tokens:
        """On a line of its own the closer cannot pass for a quoted one, and it is how the model has learnt it."""
        return self._closers[is_brief, "" if starts_line else "\n"]


class _Due(NamedTuple):
    length: int
    reason: CloseReason

    @property
    def is_tiny_budget(self) -> bool:
        """A wait or a sentence could more than double it."""
        return self.length < LINE_GRACE


class _Text(NamedTuple):
    """The prose of the reasoning or of the answer, or one call, as far as its detector has been told."""

    detector: LoopDetector
    length: int = 0
    loops: bool = False

    def extended(self, tokens: Sequence[int]) -> "_Text":
        return _Text(self.detector, self.length + len(tokens), self.detector.loops_with(self.length, tokens))

    def may_loop_in_a_stride(self) -> bool:
        return self.detector.may_loop_within(self.length, STRIDE)


class _State(NamedTuple):
    """A turn after `length` tokens, which are `size` bytes."""

    length: int
    size: int
    zone: Zone
    prose: _Text
    call: _Text
    calls: tuple[int, ...] = ()
    """A hash of each of the last calls in this part of the turn."""
    call_start: int = 0
    """Where the text begins that tells the last call from others."""
    cycles: bool = False
    due: _Due | None = None
    choices: tuple[Tokens, ...] = ()


class TurnWatch:
    """Follows one turn. While it has `choices`, the mask must allow only the first token of each."""

    def __init__(
        self, spelling: Spelling, limits: Limits, reasoning: ReasoningState, prompt_end: bytes = b"\n"
    ) -> None:
        self.choices: tuple[Tokens, ...] = ()
        self.reasons: dict[int, CloseReason] = {}
        """Why each forced token is, by its position in the output."""
        self.spelling = spelling
        self._limits = limits
        self._deadline = limits.deadline()
        self._prompt_ends_line = prompt_end.endswith(b"\n")
        self._tokens: list[int] = []
        self._text = bytearray()
        self._next_look = 0
        """Up to which length the next look reads."""
        self._look_time = 0
        """At which length it is taken."""
        zone = Zone("reasoning" if reasoning == "open" else "start")
        self._states = [self._with_verdict(_State(0, 0, zone, _new_text(PROSE_WINDOW), _new_text(CALL_WINDOW)))]
        self._settle()

    @property
    def closes_reasoning(self) -> bool:
        return bool(self.choices) and self._states[-1].zone.part == "reasoning"

    def ends_turn_with(self, token: int) -> bool:
        return token == self.spelling.stop_token and (token,) in self.choices

    def push(self, token: int) -> None:
        self._tokens.append(token)
        if len(self._tokens) >= self._look_time:
            self._states.append(self._look())
            self._settle()

    def truncate(self, length: int) -> None:
        """Forget all but the first `length` tokens."""
        del self._tokens[length:]
        if self._states[-1].length > length:
            while self._states[-1].length > length:
                self.reasons.pop(self._states.pop().length, None)
            self._settle()

    def _settle(self) -> None:
        state = self._states[-1]
        del self._text[state.size :]
        self.choices = state.choices
        if state.choices and state.due:
            self.reasons[state.length] = state.due.reason
        self._next_look = state.length + (1 if state.due or state.cycles else STRIDE)
        if self._deadline and state.zone.part != "answer":
            self._next_look = min(self._next_look, max(self._deadline.length, state.length + 1))
        self._look_time = self._next_look + (0 if self._may_fall_due(state) else LOOK_DELAY)

    def _may_fall_due(self, state: _State) -> bool:
        """Whether a close may be due at the next look, or before that look's delay is over."""
        nears_deadline = self._deadline and self._next_look + LOOK_DELAY >= self._deadline.length
        may_loop = state.prose.may_loop_in_a_stride() or state.call.may_loop_in_a_stride()
        may_cycle = bool(state.calls)  # A whole cycle is longer than a stride.
        return bool(state.due or nears_deadline or may_loop or may_cycle)

    def _look(self) -> _State:
        last, pieces = self._states[-1], self.spelling.pieces
        tokens = self._tokens[last.length : self._next_look]
        self._text += b"".join([pieces[token] for token in tokens if token < len(pieces)])
        state = self._in_zone(last._replace(length=self._next_look, size=len(self._text), choices=()), last.size)
        for first, *rest in last.choices:
            if first == tokens[0]:
                return state._replace(due=last.due, choices=(tuple(rest),)) if rest else state._replace(due=None)
        if state.zone.is_same_stretch(last.zone) and self._limits.close_loops:
            if state.zone.is_call:
                state = state._replace(call=state.call.extended(tokens))
            else:
                state = state._replace(prose=state.prose.extended(tokens))
        return self._with_verdict(state)

    def _in_zone(self, state: _State, read: int) -> _State:
        for zone in zones_after(state.zone, self._text, read):
            if zone.is_same_stretch(state.zone):
                state = state._replace(zone=zone)
                continue
            if zone.is_call:  # Steps that each show the same example in a fence differ by their prose.
                may_be_example = self._text.find(b"```", state.zone.start, zone.start) >= 0
                state = state._replace(call_start=state.zone.start if may_be_example else zone.start)
            if zone.part != state.zone.part:
                state = state._replace(prose=_new_text(PROSE_WINDOW), calls=(), cycles=False, due=None)
            elif zone.follows_call and self._limits.close_loops:
                calls = (*state.calls[-_KEPT_CALLS:], hash(bytes(self._text[state.call_start : zone.start])))
                state = state._replace(calls=calls, cycles=ends_in_cycle(calls))
            elif zone.part == "answer":  # The model has left its loop for a call.
                state = state._replace(due=None)
            state = state._replace(zone=zone, call=_new_text(CALL_WINDOW))
        return state

    def _with_verdict(self, state: _State) -> _State:
        due = state.due or self._due_now(state)
        return state._replace(due=due, choices=self._choices(state, due)) if due else state

    def _due_now(self, state: _State) -> _Due | None:
        zone = state.zone
        if zone.part == "reasoning":
            if state.prose.loops or state.call.loops or state.cycles:
                return _Due(state.length, "reasoning_loop")
            return self._deadline if self._deadline and state.length >= self._deadline.length else None
        if zone.is_call and state.call.loops:
            return _Due(state.length, "value_loop")
        if state.cycles and has_named_a_tool(zone, self._text):
            return _Due(state.length, "call_cycle")
        return _Due(state.length, "answer_loop") if state.prose.loops and not zone.is_call else None

    def _choices(self, state: _State, due: _Due) -> tuple[Tokens, ...]:
        """There are none while the close waits for a better place."""
        end_of_turn = (self.spelling.stop_token,)
        if due.reason in ("value_loop", "call_cycle"):
            return (end_of_turn,)
        starts_line = self._text.endswith(b"\n") if self._text else self._prompt_ends_line
        if not self._may_close(state, due, starts_line):
            return ()
        if due.reason == "answer_loop":
            return end_of_turn, self.spelling.call_opener
        return (self.spelling.closer(is_brief=due.is_tiny_budget, starts_line=starts_line),)

    def _may_close(self, state: _State, due: _Due, starts_line: bool) -> bool:
        waited, zone = state.length - due.length, state.zone
        if waited >= CALL_GRACE + LINE_GRACE:  # nothing may hold the turn for ever
            return True
        if ends_in_character(self._text):
            return False
        # The turn may yet end on a call in the reasoning, or another may follow it.
        is_just_after_call = zone.follows_call and not self._text[zone.start :].strip()
        if zone.is_call or is_just_after_call or ends_in_tag(self._text):
            return waited >= CALL_GRACE
        return starts_line or waited >= LINE_GRACE or due.is_tiny_budget


def _new_text(window: int) -> _Text:
    return _Text(LoopDetector(window))
