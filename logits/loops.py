"""Tell when a model has begun to repeat itself. Pure code: a token costs constant time, and can be taken back."""

RUN = 24
"""A token is stale if it ends a run of this many tokens that has come before."""
WINDOW = 1024
STALE_SHARE = 0.95
"""It is a loop when this share of the last `WINDOW` tokens is stale."""
LOOP_IN_ONE_CALL = 2 * WINDOW
"""A file may rightly repeat itself, so inside one call only so many stale tokens on end are a loop."""


class LoopDetector:
    """Follows one text, token by token."""

    def __init__(self) -> None:
        self._tokens: list[int] = []
        self._runs: list[int] = []
        self._first_seen: dict[int, int] = {}
        self._stale_so_far = [0]
        self._stale_on_end = [0]

    def push(self, token: int, call_start: int | None = None) -> bool:
        """Whether the text now loops. `call_start` is the position of the call that the token is in, if any."""
        position = len(self._tokens)
        self._tokens.append(token)
        run = hash(tuple(self._tokens[-RUN:]))
        self._runs.append(run)
        first_seen = self._first_seen.setdefault(run, position)

        stale_on_end = self._stale_on_end[-1] + 1 if first_seen < position else 0
        self._stale_on_end.append(stale_on_end)
        counts = first_seen < (position if call_start is None else call_start)
        stale_so_far = self._stale_so_far[-1] + counts
        self._stale_so_far.append(stale_so_far)

        if position < WINDOW:
            return False
        stale_in_window = stale_so_far - self._stale_so_far[-1 - WINDOW]
        return stale_in_window >= STALE_SHARE * WINDOW or stale_on_end >= LOOP_IN_ONE_CALL

    def truncate(self, length: int) -> None:
        """Forget all but the first `length` tokens."""
        while len(self._tokens) > length:
            self._tokens.pop()
            run = self._runs.pop()
            if self._first_seen[run] == len(self._tokens):
                del self._first_seen[run]
        del self._stale_so_far[length + 1 :], self._stale_on_end[length + 1 :]
