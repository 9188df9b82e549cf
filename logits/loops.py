"""Tell when a model has begun to repeat itself. Pure code: a token costs constant time, and can be taken back."""

from array import array
from collections.abc import Sequence

RUN = 24
EARLIER_RUNS = 2
"""A token is stale if it ends a run of `RUN` tokens that has come this often before. A draft may be written twice."""
STALE_SHARE = 0.95
"""It is a loop when this share of a window of the last tokens is stale."""
PROSE_WINDOW = 2048
CALL_WINDOW = 4096
"""A file may rightly repeat itself for longer than prose does."""

LONGEST_CYCLE = 16
_ROUNDS = {1: 6, 2: 4}
_ROUNDS_OF_LONGER_CYCLE = 3


class LoopDetector:
    """Follows one text."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._tokens = array("i")
        self._runs = array("q")
        self._counts: dict[int, int] = {}
        self._is_stale = bytearray()

    def loops_with(self, length: int, tokens: Sequence[int]) -> bool:
        """Whether the text loops that has its first `length` tokens, and then these."""
        tokens = array("i", tokens)
        end = length + len(tokens)
        # Drafts ask about nearly the same tokens again and again.
        pairs = enumerate(zip(self._tokens[length:end], tokens, strict=False))
        known = next((index for index, (old, new) in pairs if old != new), min(len(self._tokens), end) - length)
        self._truncate(length + known)
        self._extend(tokens[known:])
        return end > self._window and self._is_stale.count(1, end - self._window) >= STALE_SHARE * self._window

    def may_loop_within(self, length: int, count: int) -> bool:
        """Whether `count` more tokens could make a loop of the text's first `length`."""
        return self._is_stale.count(1, max(0, length - self._window), length) + count >= STALE_SHARE * self._window

    def _extend(self, tokens: "array[int]") -> None:
        width, counts = self._tokens.itemsize, self._counts
        before = self._tokens[1 - RUN :]
        text = bytes(width * (RUN - 1 - len(before))) + (before + tokens).tobytes()
        runs = [hash(text[start : start + width * RUN]) for start in range(0, width * len(tokens), width)]
        for run in runs:
            counts[run] = count = counts.get(run, 0) + 1
            self._is_stale.append(count > EARLIER_RUNS)
        self._tokens += tokens
        self._runs.extend(runs)

    def _truncate(self, length: int) -> None:
        for run in self._runs[length:]:
            self._counts[run] -= 1
            if not self._counts[run]:
                del self._counts[run]
        del self._tokens[length:], self._runs[length:], self._is_stale[length:]


def ends_in_cycle(calls: Sequence[object]) -> bool:
    """Whether the last calls have gone round more often than a plan would. A short cycle may be meant for longer."""
    for period in range(1, min(LONGEST_CYCLE, len(calls) // _ROUNDS_OF_LONGER_CYCLE) + 1):
        rounds = _ROUNDS.get(period, _ROUNDS_OF_LONGER_CYCLE)
        last = list(calls[-period * rounds :])
        if last == last[:period] * rounds and (period == 1 or len(set(last)) > 1):
            return True
    return False
