"""A place in a text that is still arriving.

The readers of this package are generators. One that needs more text yields, and is resumed when more has been fed or
the text has ended. So none can see where the pieces were split, and any split gives the same result.
"""

import re
from bisect import bisect_right
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
Reads = Generator[None, None, T]

WHITE_SPACE = re.compile(r"[ \t\r\n]*")
GAP = re.compile(r"[ \t\r\n>]*")
"""Between two tags: white space, and a bracket too many."""
INDENT = re.compile(r"[ \t]*")
BRACKETS = re.compile(">*")
LINE_END = re.compile("\n")


class AnyOf:
    """Texts to search for. None may hold another, or the split would decide which comes first."""

    def __init__(self, *texts: str) -> None:
        self.pattern = re.compile("|".join(map(re.escape, texts)))
        self.longest = max(map(len, texts))


class Source:
    """All the text so far."""

    def __init__(self) -> None:
        self.length = 0
        self._pieces: list[str] = []
        self._starts: list[int] = []
        self._line_starts = [0]
        self._indexed = 0

    def append(self, text: str) -> None:
        self._pieces.append(text)
        self._starts.append(self.length)
        self.length += len(text)

    def slice(self, start: int, end: int) -> str:
        if start >= end:
            return ""
        first, last = bisect_right(self._starts, start) - 1, bisect_right(self._starts, end - 1)
        pieces = zip(self._starts[first:last], self._pieces[first:last], strict=True)
        return "".join(piece[max(0, start - at) : end - at] for at, piece in pieces)

    def line_and_column(self, offset: int) -> tuple[int, int]:
        if offset > self._indexed:
            breaks = re.finditer("\n", self.slice(self._indexed, offset))
            self._line_starts.extend(self._indexed + match.end() for match in breaks)
            self._indexed = offset
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1


class Cursor:
    """Reads one stretch of a source. `window[index:]` is what has arrived and is not yet read."""

    def __init__(self, source: Source, start: int) -> None:
        self.source = source
        self.window = ""
        self.index = 0
        self.ended = False
        self.cut = False
        """The text ended before the model did."""
        self._base = start
        self._reread = 0

    @property
    def offset(self) -> int:
        return self._base + self.index

    @property
    def may_reread(self) -> bool:
        """Whether a reader may still look far ahead. Hostile text would otherwise take quadratic time."""
        return self._reread < 4 * self.offset + 100_000

    def feed(self, text: str) -> None:
        self._base += self.index
        self.window = self.window[self.index :] + text
        self.index = 0

    def seek(self, offset: int) -> None:
        self._reread += max(0, self.offset - offset)
        if offset < self._base:
            self.window = self.source.slice(offset, self._base) + self.window
            self._base = offset
        self.index = offset - self._base

    def advance(self, count: int) -> None:
        """Read characters that have been seen already."""
        self.index += count

    @contextmanager
    def lookahead(self) -> Iterator[None]:
        """What is read inside it is then unread again."""
        start = self.offset
        yield
        self.seek(start)

    def since(self, start: int) -> str:
        return self.source.slice(start, self.offset)

    def peek(self, count: int = 1) -> Reads[str]:
        """The next characters; fewer only at the end."""
        while len(self.window) - self.index < count and not self.ended:
            yield
        return self.window[self.index : self.index + count]

    def sees(self, *texts: str) -> Reads[str]:
        """The first of `texts` that comes next, or the empty text. It waits no longer than it must."""
        for text in texts:
            while not self.window.startswith(text, self.index):
                if self.ended or not text.startswith(self.window[self.index : self.index + len(text)]):
                    break
                yield
            else:
                return text
        return ""

    def take(self, *texts: str) -> Reads[str]:
        found = yield from self.sees(*texts)
        self.index += len(found)
        return found

    def take_match(self, pattern: re.Pattern[str], stop: re.Pattern[str], limit: int) -> Reads[re.Match[str] | None]:
        """Read a match at the start of what `ahead_to` gives."""
        if match := pattern.match((yield from self.ahead_to(stop, limit))):
            self.index += match.end()
        return match

    def take_until(self, stop: re.Pattern[str]) -> str:
        """Read what has arrived, up to the first match."""
        start, match = self.index, stop.search(self.window, self.index)
        self.index = match.start() if match else len(self.window)
        return self.window[start : self.index]

    def take_before(self, tag: str) -> tuple[str, bool]:
        """Read what has arrived, up to `tag` or what may be its start. Also says whether the tag comes next."""
        window, start = self.window, self.index
        end = window.find(tag, start)
        if not (found := end >= 0):
            end = window.rfind("<", start)
            if end < 0 or self.ended or not tag.startswith(window[end:]):
                end = len(window)
        self.index = end
        return window[start:end], found

    def skip(self, run: re.Pattern[str]) -> Reads[str]:
        """Read a run of one class of characters."""
        pieces = []
        while True:
            match = run.match(self.window, self.index)
            assert match is not None
            pieces.append(match[0])
            self.index = match.end()
            if self.index < len(self.window) or self.ended:
                return "".join(pieces)
            yield

    def skip_to(self, texts: AnyOf) -> Reads[str | None]:
        """Read up to the first of `texts`, which is returned and stays unread. With none, all is read."""
        while True:
            if match := texts.pattern.search(self.window, self.index):
                self.index = match.start()
                return match[0]
            if self.ended:
                self.skip_rest()
                return None
            self.index = max(self.index, len(self.window) - texts.longest)
            yield

    def ahead_to(self, stop: re.Pattern[str], limit: int) -> Reads[str]:
        """The text up to and with the next stop character, at most `limit` long. It stays unread."""
        while True:
            if match := stop.search(self.window, self.index, self.index + limit):
                return self.window[self.index : match.end()]
            if self.ended or len(self.window) - self.index >= limit:
                return self.window[self.index : self.index + limit]
            yield

    def ends_within(self, *texts: str) -> Reads[bool]:
        """Whether all that is left is the start of one of `texts`."""
        while True:
            ahead = self.window[self.index : self.index + 1 + max(map(len, texts))]
            if not any(text.startswith(ahead) for text in texts):
                return False
            if self.ended:
                return True
            yield

    def skip_rest(self) -> None:
        self.index = len(self.window)
