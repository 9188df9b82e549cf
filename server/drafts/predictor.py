"""Guess the next tokens of a tool call, for the model to verify.

Markup, names, keys and listed values come from the signatures. Inside other values the guess is n-gram lookup, or that
the value ends. Nothing here knows vLLM, and no step's cost grows with the output.
"""

from collections.abc import Sequence
from os.path import commonprefix
from typing import NamedTuple

from hermes_xml.server.drafts.predictor_lookup import Lookup
from hermes_xml.server.drafts.predictor_markup import Guess, Markup, Stage
from hermes_xml.server.drafts.predictor_outline import read_outline
from hermes_xml.server.drafts.predictor_speller import Speller, Tokens
from hermes_xml.server.drafts.predictor_words import RecentWords

__all__ = ["Drafts", "Predictor", "Speller"]

# Most values are over within this many tokens. Past them, the end is no better a guess than any other.
_SHORT_VALUE = 16
# A match of fewer tokens is mostly chance.
_COPYING_MATCH = 3
_CLOSERS = {"[": "]", "{": "}"}
_BROKEN_CHARACTER = "\N{REPLACEMENT CHARACTER}"
_MAX_CHARACTER_BYTES = 4


class Drafts(NamedTuple):
    tokens: list[int]
    sure: int = 0
    """How many of the first tokens are markup that nothing else is likely to replace."""


class Predictor:
    """Follows one request's output. Its drafts are not checked against the mask."""

    def __init__(self, speller: Speller, outline: str, prompt: Sequence[int]) -> None:
        self.length = 0
        self._speller = speller
        self._markup = Markup(read_outline(outline))
        self._lookup = Lookup(prompt)
        self._words = RecentWords(speller, prompt)
        self._unfinished: Tokens = ()
        self._value_start = 0
        self._drafts: dict[int, Drafts] = {}

    def extend(self, tokens: Sequence[int]) -> None:
        """Take the output's next tokens. `length` counts those taken so far."""
        self._lookup.extend(tokens)
        for token in tokens:
            self.length += 1
            self._drafts.clear()
            values = self._markup.values
            self._read(token)
            if self._markup.values != values:
                self._value_start = self.length

    @property
    def worth_waiting(self) -> bool:
        """Whether drafts are likely enough to pay for waiting on the step in flight. In prose they are not."""
        if self._markup.stage is not Stage.VALUE:
            return self._markup.has_guess()
        return self._in_short_value or self._seems_to_end or self._lookup.matched() >= _COPYING_MATCH

    def drafts(self, limit: int) -> Drafts:
        if limit not in self._drafts:
            self._drafts[limit] = self._spell(self._markup.guess(), limit) if self._in_markup else self._in_text(limit)
        return self._drafts[limit]

    @property
    def _in_markup(self) -> bool:
        """Listed values count as markup."""
        if self._unfinished:
            return False
        if self._markup.stage is not Stage.VALUE:
            return True
        return self._markup.has_guess() if self._in_short_value else self._seems_to_end

    def _in_text(self, limit: int) -> Drafts:
        if self._markup.stage is not Stage.VALUE:
            return Drafts([])
        if self._lookup.matched() >= _COPYING_MATCH or self._unfinished:
            return Drafts(self._lookup.drafts(limit))
        line = self._markup.line
        rest = self._words.rest_of(line)
        if self._may_end_with(line + rest):
            return self._spell(self._markup.guess(after=f"{rest}\n"), limit)
        return self._spell(Guess(rest), limit) if rest else Drafts(self._lookup.drafts(limit))

    def _may_end_with(self, line: str) -> bool:
        """A list or an object ends with its bracket, and any other value is likely to end soon after it began."""
        if closer := _CLOSERS.get(self._markup.parameter.opening[:1]):
            return line.endswith(closer)
        return bool(line) and self._in_short_value

    @property
    def _in_short_value(self) -> bool:
        return self.length - self._value_start <= _SHORT_VALUE

    @property
    def _seems_to_end(self) -> bool:
        """A line begins as the closer does, or the value's first line has just ended: most have only one."""
        return self._markup.has_guess() and (bool(self._markup.line) or self._markup.value_lines == 1)

    def _read(self, token: int) -> None:
        """Tokens that end inside a character wait for the rest of it."""
        self._unfinished += (token,)
        text = self._speller.text(self._unfinished)
        if not text.endswith(_BROKEN_CHARACTER) or len(self._unfinished) == _MAX_CHARACTER_BYTES:
            self._unfinished = ()
            self._markup.feed(text)

    def _spell(self, guess: Guess, limit: int) -> Drafts:
        tokens = self._speller.tokens(guess.text)
        sure = len(tokens)
        if guess.sure < len(guess.text):  # The last sure character may merge with what follows it.
            sure_tokens = self._speller.tokens(guess.text[: guess.sure])[:-1]
            sure = len(commonprefix([tokens, sure_tokens]))  # noqa: RUF071
        return Drafts(list(tokens[:limit]), min(sure, limit))
