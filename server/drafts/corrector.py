"""Follow one request's tokens, and say how its markup can go on. No step's cost grows with the output."""

from collections.abc import Sequence

from hermes_xml.server.drafts.correction import Correction, Tokens
from hermes_xml.server.drafts.markup import Position
from hermes_xml.server.drafts.signatures import decode_signatures
from hermes_xml.server.drafts.tokenizer import PieceTokenizer

# Where the markup forks more widely, as among many tools, the drafts stand until the model has narrowed it down.
MAX_CONTINUATIONS = 32
_BROKEN_CHARACTER = "\N{REPLACEMENT CHARACTER}"
_MAX_CHARACTER_BYTES = 4


class Corrector:
    def __init__(self, tokenizer: PieceTokenizer, signatures: str, prompt_length: int) -> None:
        self.length = prompt_length
        self._tokenizer = tokenizer
        self._position = Position(decode_signatures(signatures))
        self._unfinished: Tokens = ()

    def extend(self, tokens: Sequence[int]) -> None:
        """Take the output's next tokens. Those that end inside a character wait for the rest of it."""
        self.length += len(tokens)
        text = ""
        for token in tokens:
            self._unfinished += (token,)
            piece = self._tokenizer.decode(self._unfinished)
            if not piece.endswith(_BROKEN_CHARACTER) or len(self._unfinished) == _MAX_CHARACTER_BYTES:
                self._unfinished = ()
                text += piece
        self._position = self._position.after(text)

    def correction(self, limit: int) -> Correction | None:
        """For the next `limit` tokens: those in flight, and then the drafts."""
        position = self._position
        if self._unfinished:
            return None
        continuations = self._continuations(position, limit, MAX_CONTINUATIONS)
        if not any(continuations):
            return None
        # In free text, all of the tag must be there but the token that ends its line.
        min_match = len(self._tokenizer.encode(position.line_endings()[0])) - 1 if position.is_free_text else 0
        return Correction(self.length, tuple(dict.fromkeys(continuations)), min_match)

    def _continuations(self, position: Position, limit: int, room: int) -> list[Tokens]:
        """At most `room` of them, of up to `limit` tokens each."""
        endings = position.line_endings() if limit > 0 else []
        if not 0 < len(endings) <= room:
            return [()]
        continuations: list[Tokens] = []
        for ending in endings:
            tokens = self._tokenizer.encode(ending)
            left = limit - len(tokens) if tokens else 0
            rests = self._continuations(position.after(ending), left, room // len(endings))
            continuations += [(tokens + rest)[:limit] for rest in rests]
        return continuations
