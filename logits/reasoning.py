"""Decide when the reasoning must be closed, and with which tokens. Pure code, which sees only token ids.

All state follows from the tokens so far. So drafts, beams and their rollback need nothing more.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hermes_xml.grammar import ReasoningState
from hermes_xml.grammar.format.override import CloseReason
from hermes_xml.grammar.format.tags import THINK
from hermes_xml.logits.loops import LoopDetector
from hermes_xml.logits.zones import Zone, advance, ends_in_character, ends_in_tag

ANSWER_RESERVE = 2048
"""The tokens that are kept back for the answer, of a limit that is at least twice as large."""
LINE_GRACE = 32
"""How many tokens a close waits for the end of a line."""
CALL_GRACE = ANSWER_RESERVE // 2
"""How many it waits for the end of a call in the reasoning."""

_FIRST_ZONE: dict[ReasoningState, Zone] = {"open": "prose", "optional": "start", "closed": "answer"}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What closes one turn's reasoning."""

    close_loops: bool = True
    max_tokens: int | None = None
    """The most tokens that the turn may have, if the reasoning is to be closed before that."""
    thinking_budget: int | None = None
    """The tokens of reasoning that are left."""

    def deadline(self) -> tuple[int, CloseReason] | None:
        """After how many tokens a close is due, and why."""
        deadlines: list[tuple[int, CloseReason]] = []
        if self.thinking_budget is not None:
            deadlines.append((self.thinking_budget, "thinking_budget"))
        if self.max_tokens is not None and self.max_tokens >= 2 * ANSWER_RESERVE:
            deadlines.append((self.max_tokens - ANSWER_RESERVE, "reasoning_limit"))
        return min(deadlines, key=lambda deadline: deadline[0], default=None)


class Spelling:
    """What is needed of a tokenizer. `pieces` has the bytes of each token, and `encode` adds no special tokens."""

    def __init__(self, pieces: Sequence[bytes], encode: Callable[[str], list[int]], closer: str = THINK.close) -> None:
        self.pieces = pieces
        self.closer = tuple(encode(closer))
        self.closer_on_new_line = tuple(encode(f"\n{closer}"))


class _State(NamedTuple):
    """A turn after some number of tokens."""

    zone: Zone
    tail: bytes
    call_start: int | None = None
    due: tuple[int, CloseReason] | None = None
    """Since when a close is due, and why."""
    forced: tuple[int, ...] = ()
    """The tokens that must come next."""


class ReasoningCloser:
    """Follows one turn. While `forced` has tokens, the mask must allow only the first of them."""

    def __init__(
        self, spelling: Spelling, limits: Limits, reasoning: ReasoningState, prompt_end: bytes = b"\n"
    ) -> None:
        self._spelling = spelling
        self._deadline = limits.deadline()
        self._loops = LoopDetector() if limits.close_loops else None
        zone = _FIRST_ZONE[reasoning]
        first = _State(zone, b"" if zone == "start" else prompt_end)
        self._states = [self._with_verdict(first, length=0, loops=False)]

    @property
    def forced(self) -> tuple[int, ...]:
        return self._states[-1].forced

    def reason_at(self, position: int) -> CloseReason | None:
        """Why the token at this position of the output is forced, if it is."""
        state = self._states[position]
        return state.due[1] if state.forced and state.due else None

    def push(self, token: int) -> None:
        last = self._states[-1]
        self._states.append(last if last.zone == "answer" else self._after(last, token))

    def truncate(self, length: int) -> None:
        """Forget all but the first `length` tokens."""
        del self._states[length + 1 :]
        if self._loops:
            self._loops.truncate(length)

    def _after(self, last: _State, token: int) -> _State:
        position = len(self._states) - 1
        loops = self._loops is not None and self._loops.push(token, last.call_start)
        if last.forced and last.forced[0] == token:
            rest = last.forced[1:]
            return last._replace(forced=rest) if rest else _State("answer", b"")
        pieces = self._spelling.pieces
        zone, tail = advance(last.zone, last.tail, pieces[token] if token < len(pieces) else b"")
        call_start = None
        if zone == "call":
            call_start = position if last.call_start is None else last.call_start
        return self._with_verdict(_State(zone, tail, call_start, last.due), position + 1, loops)

    def _with_verdict(self, state: _State, length: int, loops: bool) -> _State:
        due = state.due
        if due is None and loops:
            due = length, "reasoning_loop"
        if due is None and self._deadline and length >= self._deadline[0]:
            due = self._deadline
        if due is None:
            return state
        if not _may_close(state, due[0], length):
            return state._replace(due=due)
        # On a line of its own the closer cannot pass for a quoted one, and it is how the model was trained to write it.
        closer = self._spelling.closer if state.tail.endswith(b"\n") else self._spelling.closer_on_new_line
        return state._replace(due=due, forced=closer)


def _may_close(state: _State, due_at: int, length: int) -> bool:
    waited = length - due_at
    if state.zone in ("start", "answer"):
        return False
    if waited >= CALL_GRACE + LINE_GRACE:  # nothing may hold the turn for ever
        return True
    if ends_in_character(state.tail):
        return False
    if state.zone != "prose" or ends_in_tag(state.tail):
        return waited >= CALL_GRACE
    is_tiny_budget = due_at < LINE_GRACE  # to wait could more than double it
    return state.tail.endswith(b"\n") or waited >= LINE_GRACE or is_tiny_budget
