"""A stand-in for xgrammar's matcher that also closes runaway reasoning, by allowing nothing but the closer."""

import logging
from functools import cache
from typing import Any

from hermes_xml.grammar import ReasoningState
from hermes_xml.grammar.format.override import CloseReason
from hermes_xml.grammar.format.tags import THINK
from hermes_xml.logits.reasoning import ReasoningCloser

_BITS_PER_WORD = 32

_logger = logging.getLogger("vllm.hermes_xml.logits")  # under vLLM's logger, so that a server's log shows it


class ClosingMatcher:
    """It accepts all that the grammar does, and only narrows the mask. After an error it is the plain matcher."""

    def __init__(self, matcher: Any, closer: ReasoningCloser, reasoning: ReasoningState) -> None:
        self.length = 0
        """How many tokens it has accepted."""
        self._matcher = matcher
        self._closer: ReasoningCloser | None = closer
        self._opener = THINK.open if reasoning == "optional" else ""
        self._set_aside: list[tuple[int, Any]] = []
        """For each close that has begun, the length then, and the matcher that had got so far."""
        if closer.forced:
            self._prepare_close(closer)

    def accept_token(self, token: int) -> bool:
        if not self._matcher.accept_token(token):
            return False
        self.length += 1
        if closer := self._closer:
            try:
                was_closing = closer.forced
                closer.push(token)
                if closer.forced and not was_closing:
                    self._prepare_close(closer)
            except Exception as error:
                self._turn_off(error)
        return True

    def rollback(self, count: int) -> None:
        self.length -= count
        while self._set_aside and self.length < self._set_aside[-1][0]:
            length, self._matcher = self._set_aside.pop()
            count = length - self.length
        self._matcher.rollback(count)
        if self._closer:
            try:
                self._closer.truncate(self.length)
            except Exception as error:
                self._turn_off(error)

    def fill_next_token_bitmask(self, bitmask: Any, row: int = 0) -> None:
        if not (self._closer and self._closer.forced):
            self._matcher.fill_next_token_bitmask(bitmask, row)
            return
        word, bit = divmod(self._closer.forced[0], _BITS_PER_WORD)
        bitmask[row] = 0
        bitmask[row, word] = -(1 << bit) if bit == _BITS_PER_WORD - 1 else 1 << bit  # the words are signed

    def is_terminated(self) -> bool:
        return bool(self._matcher.is_terminated())

    def reset(self) -> None:
        self.rollback(self.length)

    def forced_tokens(self, start: int, count: int) -> dict[int, CloseReason]:
        """Which of the `count` tokens from `start` on are forced, counted from there, and why."""
        if self._closer is None:
            return {}
        positions = range(start, min(start + count, self.length + 1))
        return {position - start: reason for position in positions if (reason := self._closer.reason_at(position))}

    def _prepare_close(self, closer: ReasoningCloser) -> None:
        """Go on from the start of the reasoning, where the grammar surely takes the closer, and reads it one way."""
        fresh = self._matcher.fork()
        fresh.reset()
        if not (fresh.accept_string(self._opener) and _takes(fresh, closer.forced)):
            raise ValueError("the grammar does not take the tokens that close the reasoning")
        self._set_aside.append((self.length, self._matcher))
        self._matcher = fresh

    def _turn_off(self, error: Exception) -> None:
        self._closer = None
        log_fault(error)


def _takes(matcher: Any, tokens: tuple[int, ...]) -> bool:
    accepted = next((count for count, token in enumerate(tokens) if not matcher.accept_token(token)), len(tokens))
    matcher.rollback(accepted)
    return accepted == len(tokens)


def log_fault(error: Exception) -> None:
    """Once for each kind of error, however many requests meet it."""
    _log_once(type(error).__name__, str(error)[:300])


@cache
def _log_once(kind: str, message: str) -> None:
    _logger.error("hermes-xml: a turn's reasoning is left to run, after this fault: %s: %r", kind, message)
