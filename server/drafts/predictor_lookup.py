"""n-gram lookup: the output's last tokens stood somewhere before, so guess what followed them there."""

from collections.abc import Iterable, Sequence

# Only this many of the latest tokens are searched, which bounds a step's cost.
_WINDOW = 2**17
_LENGTHS = (1, 2, 3, 4, 8, 16)


class Lookup:
    """Follows the longest match, and the latest of those.

    Each token is kept as one character, so that `str.rfind` does the search and no index has to be built. Nothing is
    read or searched until a match is asked for, and a long match that goes on needs no search.
    """

    def __init__(self, prompt: Sequence[int]) -> None:
        self._prompt = prompt
        self._text = ""
        self._unread: list[int] = []
        self._source = 0
        self._matched = 0

    def extend(self, tokens: Iterable[int]) -> None:
        self._unread += tokens

    def matched(self) -> int:
        """How many of the last tokens stood there too."""
        self._catch_up()
        return self._matched

    def drafts(self, limit: int) -> list[int]:
        if not self.matched():
            return []
        return list(map(ord, self._text[self._source : self._source + limit]))

    def _catch_up(self) -> None:
        if not self._unread:
            return
        if not self._text:
            self._text = _characters(self._prompt[-_WINDOW:])
        new, self._unread = _characters(self._unread[-_WINDOW:]), []
        self._text += new
        if self._matched >= _LENGTHS[-1] and self._text.startswith(new, self._source):
            self._source += len(new)
            self._matched += len(new)
        else:
            self._search()
        if (excess := len(self._text) - _WINDOW) > _WINDOW // 8:
            self._text = self._text[excess:]
            self._search()

    def _search(self) -> None:
        """A longer match ends no later than a shorter one, so all lengths together take one pass."""
        self._source, self._matched = len(self._text) - 1, 0
        for length in _LENGTHS:
            start = self._text.rfind(self._text[-length:], 0, self._source)
            if start < 0:
                return
            self._source, self._matched = start + length, length


def _characters(tokens: Sequence[int]) -> str:
    return "".join(map(chr, tokens))
