"""Fill the mask of free text once, and keep its drafts from the grammar.

Reasoning, prose and raw values are nearly all of a turn. Only a tag can end them or narrow their mask, and every tag
has a "<". So until a token has one, the mask stays as it is, and the grammar can read the text late, and only once.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hermes_xml.grammar.format.tags import CALL, CALL_START, PARAMETER, RESULT, VALUE_END

LAG = 32
"""How many tokens of free text the grammar stays behind. That is more than a step's drafts."""

_BRACKET = ord("<")
_LONGEST_TAG = len(RESULT.open)
_RETRY = 32
"""After how many tokens to ask again whether the text is free."""
_PAUSE = 256
"""And how many after two stretches that were too short to repay the asking, as in code that is full of tags."""

# Free text allows the least after a closer's line: some tags count only there, and no mention can begin there.
_LINE_END = PARAMETER.close.removeprefix("</") + "\n"


class _Sign(NamedTuple):
    """Two texts by which the grammar gives away where it is. The first is the longer, so no limit on length fits."""

    takes: str
    refuses: str


# To allow every token now is no proof of free text: a string with `maxLength` does too, and so may a response format.
_SIGNS = {
    "prose": _Sign(takes=_LINE_END + CALL_START, refuses=f"{_LINE_END}{CALL.open}\nx"),
    "a value at the level form": _Sign(
        takes=f"<x\n{PARAMETER.open}\nis no tag, but text", refuses=f"{VALUE_END}{PARAMETER.stem} x"
    ),
}
# A response format may match the same text and be near its limit. This line outlasts it, and the stop that it allows.
_LONG_LINE = " " * max(len(sign.refuses) for sign in _SIGNS.values()) + _LINE_END


class _FreeText(NamedTuple):
    """A stretch of the turn that has one mask."""

    start: int
    mask: Any
    stop_tokens: frozenset[int]


class CachingMatcher:
    """It gives the same masks and verdicts as xgrammar's `matcher`. `pieces` has the bytes of each token."""

    def __init__(self, matcher: Any, pieces: Sequence[bytes]) -> None:
        self.has_ended = False
        self._matcher = matcher
        self._pieces = pieces
        self._tokens: list[int] = []
        self._read = 0
        """How many of the tokens the grammar has read."""
        self._free: _FreeText | None = None
        self._last_free: tuple[_FreeText, int] | None = None
        """The stretch before, and its end. What ended it may be a draft, which is then taken back."""
        self._next_try = 0
        self._bitmask: Any = None
        self._rows: Any = None
        """The bitmask as an array, in which a row is copied several times as fast."""

    def accept_token(self, token: int) -> bool:
        tokens, free = self._tokens, self._free
        if free:
            piece = self._pieces[token] if 0 <= token < len(self._pieces) else None
            if piece and _BRACKET not in piece and token not in free.stop_tokens:
                tokens.append(token)
                return len(tokens) - self._read <= LAG or self._read_up_to(self._read + 1)
            if not self._read_up_to(len(tokens)):
                return False
        if not self._matcher.accept_token(token):
            return False
        if free:
            self._leave(free)
        tokens.append(token)
        self._read += 1
        self.has_ended = self._matcher.is_terminated()
        return True

    def rollback(self, count: int) -> None:
        length = len(self._tokens) - count
        del self._tokens[length:]
        if self._read <= length:
            return
        self._matcher.rollback(self._read - length)
        self._read, self.has_ended = length, False
        if self._last_free and length <= self._last_free[1]:
            self._free, self._last_free = self._last_free[0], None
        if self._free and length < self._free.start:
            self._free = None

    def fill_next_token_bitmask(self, bitmask: Any, row: int = 0) -> None:
        if bitmask is not self._bitmask:
            self._bitmask, self._rows = bitmask, bitmask.numpy()
        if self._free:
            self._rows[row] = self._free.mask
            return
        self._matcher.fill_next_token_bitmask(bitmask, row)
        if self._read >= self._next_try and not self._may_be_in_tag():
            self._free = self._free_text_from_here(row)
            self._next_try = 0 if self._free else self._read + _RETRY

    def _leave(self, free: _FreeText) -> None:
        end = len(self._tokens)
        if self._last_free and end - self._last_free[0].start < _PAUSE // 2:
            self._next_try = end + _PAUSE
        self._free, self._last_free = None, (free, end)

    def _read_up_to(self, length: int) -> bool:
        while self._read < length and self._matcher.accept_token(self._tokens[self._read]):
            self._read += 1
        return self._read == length

    def _may_be_in_tag(self) -> bool:
        size = 0
        for token in reversed(self._tokens):
            piece = self._pieces[token] if token < len(self._pieces) else None
            if not piece or _BRACKET in piece:
                return True
            size += len(piece)
            if size >= _LONGEST_TAG:
                break
        return False

    def _free_text_from_here(self, row: int) -> _FreeText | None:
        """Ask the grammar, which has just filled the row."""
        if not any(not self._takes(sign.refuses) and self._takes(sign.takes) for sign in _SIGNS.values()):
            return None
        free = _FreeText(self._read, self._rows[row].copy(), frozenset(self._matcher.stop_token_ids))
        return free if self._allows_all_text(free) and self._is_the_same_after_a_line(free, row) else None

    def _takes(self, text: str) -> bool:
        is_taken = bool(self._matcher.accept_string(text))
        self._matcher.rollback(int(is_taken))
        return is_taken

    def _allows_all_text(self, free: _FreeText) -> bool:
        is_allowed = np.unpackbits(free.mask.view(np.uint8), count=len(self._pieces), bitorder="little")
        return all(token in free.stop_tokens or not self._pieces[token] for token in np.flatnonzero(is_allowed == 0))

    def _is_the_same_after_a_line(self, free: _FreeText, row: int) -> bool:
        if not self._matcher.accept_string(_LONG_LINE):
            return False
        self._matcher.fill_next_token_bitmask(self._bitmask, row)
        self._matcher.rollback(1)
        is_the_same = np.array_equal(self._rows[row], free.mask)
        self._rows[row] = free.mask
        return is_the_same
