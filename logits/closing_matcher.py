"""A stand-in for xgrammar's matcher that also ends a loop, or reasoning that has run too long."""

import logging
from functools import cache
from typing import Any

from hermes_xml.grammar import ReasoningState
from hermes_xml.grammar.format.override import CloseReason
from hermes_xml.grammar.format.tags import THINK
from hermes_xml.logits.caching_matcher import CachingMatcher
from hermes_xml.logits.watch import TurnWatch

_BITS_PER_WORD = 32

_logger = logging.getLogger("vllm.hermes_xml.logits")  # under vLLM's logger, so that a server's log shows it


class ClosingMatcher:
    """It accepts all that the grammar does, and a forced end of the turn. After an error it is the plain matcher."""

    def __init__(self, matcher: Any, watch: TurnWatch, reasoning: ReasoningState) -> None:
        self.length = 0
        """How many tokens it has accepted."""
        self._plain_matcher = matcher
        self._matcher = CachingMatcher(matcher, watch.spelling.pieces)
        self._watch: TurnWatch | None = watch
        self._opener = "" if reasoning == "open" else THINK.open
        self._was_ended = False
        """The last token ended the turn by force, and the grammar has not seen it."""
        self._set_aside: list[tuple[int, CachingMatcher]] = []
        """For each close of the reasoning that has begun, the length then, and the matcher that had got so far."""
        if watch.choices:
            self._prepare_close(watch)

    def accept_token(self, token: int) -> bool:
        watch = self._watch
        was_forcing = watch and watch.choices
        if was_forcing and watch and watch.ends_turn_with(token):
            self._was_ended = True
        elif not self._matcher.accept_token(token):
            return False
        self.length += 1
        if watch:
            try:
                watch.push(token)
                if watch.choices and not was_forcing and watch.closes_reasoning:
                    self._prepare_close(watch)
            except Exception as error:
                self._turn_off(error)
        return True

    def rollback(self, count: int) -> None:
        self.length -= count
        if count and self._was_ended:
            self._was_ended, count = False, count - 1
        while self._set_aside and self.length < self._set_aside[-1][0]:
            length, self._matcher = self._set_aside.pop()
            count = length - self.length
        self._matcher.rollback(count)
        if self._watch:
            try:
                self._watch.truncate(self.length)
            except Exception as error:
                self._turn_off(error)

    def fill_next_token_bitmask(self, bitmask: Any, row: int = 0) -> None:
        watch = self._watch
        if not (watch and watch.choices):
            self._matcher.fill_next_token_bitmask(bitmask, row)
            return
        # With two choices, one is the end of the turn. The other is a call, which the grammar may not allow.
        possible = (each for each in watch.choices if each is watch.choices[0] or _takes(self._matcher, each))
        bitmask[row] = 0
        for tokens in possible:
            word, bit = divmod(tokens[0], _BITS_PER_WORD)
            bitmask[row, word] |= -(1 << bit) if bit == _BITS_PER_WORD - 1 else 1 << bit  # the words are signed

    def is_terminated(self) -> bool:
        return self._was_ended or self._matcher.has_ended

    def reset(self) -> None:
        self.rollback(self.length)

    def forced_tokens(self, start: int, count: int) -> dict[int, CloseReason]:
        """Which of the `count` tokens from `start` on are forced, counted from there, and why."""
        reasons = self._watch.reasons if self._watch else {}
        return {at - start: reasons[at] for at in range(start, start + count) if at in reasons} if reasons else {}

    def _prepare_close(self, watch: TurnWatch) -> None:
        """Go on from the start of the reasoning, where the grammar surely takes the closer, and reads it one way."""
        fresh = self._plain_matcher.fork()
        fresh.reset()
        if not (fresh.accept_string(self._opener) and _takes(fresh, watch.choices[0])):
            raise ValueError("the grammar does not take the tokens that close the reasoning")
        self._set_aside.append((self.length, self._matcher))
        self._matcher = CachingMatcher(fresh, watch.spelling.pieces)

    def _turn_off(self, error: Exception) -> None:
        self._watch = None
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
    _logger.error("hermes-xml: a turn is no longer watched for loops, after this fault: %s: %r", kind, message)
