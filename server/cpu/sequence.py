"""One request's tokens: what the worker asks of a model, and what `suffix` drafts from them. It loads no vLLM."""

from collections.abc import Iterable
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


MAX_DEPTH = 24
"""vLLM's default `suffix_decoding_max_tree_depth`."""


def as_text(tokens: Iterable[int]) -> str:
    """A character for each token, so that `str.rfind` can do the search."""
    return "".join(map(chr, tokens))


def longest_match(history: str) -> tuple[int, int]:
    """The length of the longest end of `history` that stood in it before, and where it last ended."""
    length, end = 0, len(history) - 1
    while length < MAX_DEPTH:
        start = history.rfind(history[-length - 1 :], 0, end)
        if start < 0:
            break
        length += 1
        end = start + length
    return length, end


def padded(drafts: str, history: str, count: int) -> list[int]:
    """vLLM fills the slots that have no draft with the last token."""
    return list(map(ord, drafts.ljust(count, history[-1])))


def suffix_drafts(tokens: list[int], count: int) -> list[int]:
    history = as_text(tokens)
    _, end = longest_match(history)
    return padded(history[end : end + count], history, count)
