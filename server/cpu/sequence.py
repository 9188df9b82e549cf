"""What the worker asks of a model for one request."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

MaskRow = NDArray[np.int32]
"""One row of xgrammar's bitmask: bit `t % 32` of word `t // 32` allows token `t`."""


class TokenSource(Protocol):
    """For each token the worker calls `choose`, then perhaps `top_token` and `logprobs`, then `accept`."""

    def choose(self, mask: MaskRow | None, drafts: list[int]) -> int:
        """The next token. `drafts` are the guesses from here on, which one forward pass can cover."""

    def top_token(self) -> int:
        """The likeliest token behind the last choice, before the mask."""

    def logprobs(self) -> NDArray[np.float32]:
        """The distribution behind the last choice, before the mask."""

    def accept(self, token: int, forced: bool) -> None:
        """Append a token: the chosen one, unless a thinking budget `forced` another."""

    def draft(self, count: int) -> list[int]:
        """Guess `count` tokens with no regard for the mask, as a draft head does."""


def allows(mask: MaskRow, token: int) -> bool:
    word, bit = divmod(token, 32)
    return word < len(mask) and int(mask[word]) >> bit & 1 == 1


def unpack(mask: MaskRow, size: int) -> NDArray[np.bool_]:
    """A flag for each of `size` tokens; those past the mask's end are refused."""
    return np.unpackbits(mask.view(np.uint8), count=size, bitorder="little").view(np.bool_)
