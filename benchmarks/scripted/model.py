"""The scripted model. It works on text as a byte-level tokenizer spells it, and reads single bits of the mask."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from benchmarks.scripted.vocabulary import END_OF_TURN
from benchmarks.scripted.way_out import NEWLINE, WayOut
from hermes_xml.grammar.format.tags import THINK
from hermes_xml.server.cpu.sequence import MaskRow, unpack

_LONGEST_PIECE = 32
_UNLIKELY = -20.0


@dataclass(frozen=True)
class _Text:
    spelling: str
    tokens: dict[int, int]
    """The tokenizer's own token at each offset where one starts."""


class Lexicon:
    def __init__(self, path: str) -> None:
        self._tokenizer = Tokenizer.from_file(path)
        self.tokens: dict[str, int] = self._tokenizer.get_vocab()
        self.pieces = sorted(self.tokens, key=self.tokens.__getitem__)
        self.end = self.tokens[END_OF_TURN]
        self.read = functools.lru_cache(maxsize=64)(self._read)

    def spell(self, tokens: list[int]) -> str:
        return "".join(map(self.pieces.__getitem__, tokens))

    def _read(self, text: str) -> _Text:
        tokens = self._tokenizer.encode(text, add_special_tokens=False).ids
        starts, offset = {}, 0
        for token in tokens:
            starts[offset] = token
            offset += len(self.pieces[token])
        return _Text(self.spell(tokens), starts)

    def wishes(self, text: _Text, offset: int) -> Iterator[int]:
        """The tokens that go on with `text`: the tokenizer's own, then every other from the longest down."""
        if offset >= len(text.spelling):
            yield self.end
            return
        if offset in text.tokens:
            yield text.tokens[offset]
        for stop in range(min(offset + _LONGEST_PIECE, len(text.spelling)), offset, -1):
            if (token := self.tokens.get(text.spelling[offset:stop])) is not None:
                yield token


def _answer_in(text: _Text) -> str:
    return text.spelling.partition(THINK.close)[2].lstrip(NEWLINE)


class ScriptedSource:
    """Says the first text that fits the output so far and that the mask allows; with none left, it ends the turn.

    After a forced `</think>` it prefers a text that has one just there. Failing that it skips to the end of its own
    reasoning, or, if the text never closes its reasoning, goes on as if nothing had happened. Where the mask allows
    no reasoning at all, it starts at its texts' answers.
    """

    def __init__(self, lexicon: Lexicon, texts: list[str], last_draft_misses: bool = False) -> None:
        self._lexicon = lexicon
        self._places = [(lexicon.read(text), 0) for text in texts]
        self._last_places = self._places
        self._answers = [
            (text, len(text.spelling) - len(rest)) for text, _ in self._places if (rest := _answer_in(text))
        ]
        self._last_draft_misses = last_draft_misses
        self._way_out = WayOut()
        self._said: list[int] = []
        self._has_closed = False
        self._choice = lexicon.end

    def choose(self, mask: MaskRow | None, drafts: list[int]) -> int:
        self._choice = self._choose(mask)
        return self._choice

    def top_token(self) -> int:
        return self._choose(None)

    def _choose(self, mask: MaskRow | None) -> int:
        lexicon = self._lexicon

        def allows(token: int) -> bool:
            return mask is None or bool(int(mask[token >> 5]) >> (token & 31) & 1)

        for text, offset in self._places:
            for token in lexicon.wishes(text, offset):
                if allows(token):
                    return token
        for text, offset in self._answers if not self._said else ():
            if allows(token := next(lexicon.wishes(text, offset))):
                self._places = self._answers
                return token
        if mask is None or allows(lexicon.end):
            return lexicon.end
        said, state = lexicon.spell(self._said), hash(mask.tobytes())
        piece = self._way_out.next_piece(said, state, lambda piece: allows(lexicon.tokens[piece]))
        return int(unpack(mask, len(lexicon.pieces)).argmax()) if piece is None else lexicon.tokens[piece]

    def logprobs(self) -> NDArray[np.float32]:
        row = np.full(len(self._lexicon.pieces), _UNLIKELY, np.float32)
        row[self._choice] = 0
        return row

    def accept(self, token: int, forced: bool) -> None:
        self._said.append(token)
        piece = self._lexicon.pieces[token]
        fitting = [(text, at + len(piece)) for text, at in self._places if text.spelling.startswith(piece, at)]
        self._last_places = self._places or self._last_places
        # A sampler says that it forced the closer. Of a mask, the model only sees that it was led off its text.
        if not fitting and (forced or (piece == THINK.close and not self._has_closed)):
            for text, at in self._last_places:
                own = text.spelling.find(piece, at)
                fitting.append((text, at if own < 0 else own + len(piece)))
        self._places = fitting
        if piece == THINK.close and not self._has_closed:
            last_line = self._lexicon.spell(self._said).rpartition(NEWLINE)[2]
            self._has_closed = last_line.count("`") % 2 == 0  # else it is quoted

    def draft(self, count: int) -> list[int]:
        lexicon = self._lexicon
        if not self._places:
            return [lexicon.end] * count
        (text, offset), drafts = self._places[0], []
        for _ in range(count):
            drafts.append(next(lexicon.wishes(text, offset)))
            offset += len(lexicon.pieces[drafts[-1]])
        if self._last_draft_misses:
            drafts[-1] = lexicon.tokens["y" if drafts[-1] == lexicon.tokens["x"] else "x"]
        return drafts
