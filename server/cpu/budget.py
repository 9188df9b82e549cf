"""A thinking budget as vLLM's GPU sampler applies it: wherever the model is, and whatever the mask says."""


class ThinkingBudget:
    """Counts the tokens since the last opener, the prompt's too, and forces the closer when they reach the budget."""

    def __init__(self, budget: int, opener: list[int], closer: list[int], prompt: list[int]) -> None:
        self._budget, self._opener, self._closer = budget, opener, closer
        self._tail: list[int] = []
        self._spent: int | None = None
        for token in prompt:
            self.accept(token)
        if self._spent is not None:
            self._spent = min(self._spent, budget)

    def forced_token(self) -> int | None:
        if self._spent is None or self._spent < self._budget:
            return None
        return self._closer[self._spent - self._budget]

    def accept(self, token: int) -> None:
        self._tail = [*self._tail[-len(self._opener) - len(self._closer) :], token]
        if self._tail[-len(self._closer) :] == self._closer:
            self._spent = None
        elif self._tail[-len(self._opener) :] == self._opener:
            self._spent = 0
        elif self._spent is not None:
            self._spent += 1
