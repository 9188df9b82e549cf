"""Text to tokens and back in the middle of an output, with any tokenizer."""

from collections.abc import Callable
from functools import lru_cache

from hermes_xml.server.drafts.correction import Tokens

_CACHED_PIECES = 65_536
# SentencePiece adds a space to the start of a text and drops one from the start of a decoding. So a piece is converted
# behind an anchor. It takes two, as "\n" merges with a line break and "a" with a letter.
_ANCHORS = ("", "\n", "a")


class PieceTokenizer:
    """One for an engine. The `encode` that it is given must add no special tokens, and `decode` must skip none."""

    def __init__(self, encode: Callable[[str], list[int]], decode: Callable[[list[int]], str]) -> None:
        self._encode_whole, self._decode_whole = encode, decode
        self._anchor_tokens = {anchor: list(encode(anchor)) for anchor in _ANCHORS}
        self._lead = decode(self._anchor_tokens["a"])
        self.decode = lru_cache(_CACHED_PIECES)(self._decode)
        self.encode = lru_cache(_CACHED_PIECES)(self._encode)

    def _decode(self, tokens: Tokens) -> str:
        """What `tokens` add to an output."""
        return self._decode_whole([*self._anchor_tokens["a"], *tokens])[len(self._lead) :]

    def _encode(self, text: str) -> Tokens:
        """Tokens that add `text` to an output, or none if the tokenizer cannot write it."""
        for anchor, lead in self._anchor_tokens.items():
            tokens = tuple(self._encode_whole(anchor + text))[len(lead) :]
            if self._decode(tokens) == text:
                return tokens
        return ()
