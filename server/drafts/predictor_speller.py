"""Text to tokens and back for the middle of an output, with any tokenizer."""

from collections.abc import Callable
from functools import lru_cache

Tokens = tuple[int, ...]

_CACHED_PIECES = 65_536
_CACHED_GUESSES = 4096
# SentencePiece adds a space to the start of a text and drops one from the start of a decoding. So a piece is converted
# behind an anchor. It takes two, as "\n" merges with a line break and "a" with a letter.
_ANCHORS = ("", "\n", "a")


class Speller:
    """One for an engine. `encode` must add no special tokens, and `decode` must skip none."""

    def __init__(self, encode: Callable[[str], list[int]], decode: Callable[[list[int]], str]) -> None:
        self._encode, self.decode = encode, decode
        self._anchor_tokens = {anchor: list(encode(anchor)) for anchor in _ANCHORS}
        self._lead = decode(self._anchor_tokens["a"])
        self.text = lru_cache(_CACHED_PIECES)(self._text)
        self.tokens = lru_cache(_CACHED_GUESSES)(self._tokens)

    def _text(self, tokens: Tokens) -> str:
        """What `tokens` add to an output."""
        return self.decode([*self._anchor_tokens["a"], *tokens])[len(self._lead) :]

    def _tokens(self, text: str) -> Tokens:
        """Tokens that add `text` to an output, or none if the tokenizer cannot write it."""
        for anchor, lead in self._anchor_tokens.items():
            tokens = tuple(self._encode(anchor + text))[len(lead) :]
            if self._text(tokens) == text:
                return tokens
        return ()
