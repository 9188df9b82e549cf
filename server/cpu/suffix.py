"""What vLLM's `suffix` method drafts from a request's own tokens, with no Triton kernel."""

from collections.abc import Iterable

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
