"""Finish a word from the end of the prompt, where a short value usually stands: a name, a number, a path.

Lookup by tokens misses these, since "fraud" after a line break is not tokenized as " fraud" is after a word.
"""

import re
from collections.abc import Sequence
from functools import cached_property

from hermes_xml.server.drafts.predictor_speller import Speller

_RECENT_TOKENS = 1024
_LONGEST_WORD = 200
# Punctuation counts only inside a word, as in "src/a.py", "3.5" or "2024-01-31".
_WORD = re.compile(r"\w+(?:[-./:@]+\w+)*")
_LAST_WORD = re.compile(r"\w[-./:@\w]*\Z")


class RecentWords:
    def __init__(self, speller: Speller, prompt: Sequence[int]) -> None:
        self._speller, self._prompt = speller, prompt

    def rest_of(self, line: str) -> str:
        """The rest of the latest word that begins as the last one of `line` does."""
        begun = _LAST_WORD.search(line[-_LONGEST_WORD:])
        start = self._words.rfind(f" {begun[0]}") if begun else -1
        if not begun or start < 0:
            return ""
        return self._words[start + 1 + len(begun[0]) : self._words.index(" ", start + 1)][:_LONGEST_WORD]

    @cached_property
    def _words(self) -> str:
        """Each with a space on both sides."""
        text = self._speller.decode(list(self._prompt[-_RECENT_TOKENS:]))
        return f" {' '.join(_WORD.findall(text))} "
