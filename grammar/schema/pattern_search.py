"""Match a request's pattern in such a way that it cannot stall the server."""

import math
import re
import time
from functools import lru_cache
from typing import TYPE_CHECKING

from hermes_xml.grammar.schema.ecma_patterns import for_python

if TYPE_CHECKING:
    import regex

_SECONDS_FOR_ONE = 0.02
_SECONDS_FOR_ALL = 0.2
_MAX_PATTERN_LENGTH = 2_000
_MAX_RESPELLED_LENGTH = 8_000
_MAX_UNROLLED = 20_000


class PatternSearch:
    """Searches that share one budget of time. Make one for each request, so that none bears on another."""

    def __init__(self, seconds: float = _SECONDS_FOR_ALL) -> None:
        self.timed_out = False
        """Whether a search went unanswered for lack of time."""
        self._seconds_left = seconds
        # A pattern that timed out is not tried again, or it would spend the time of all the others.
        self._slow: set[str] = set()

    def search(self, pattern: str, text: str) -> bool | None:
        """Whether `pattern` occurs in `text`; None if the pattern is unreadable or too slow, or the time is spent."""
        if self._seconds_left <= 0 or pattern in self._slow:
            self.timed_out = True
            return None
        import regex  # noqa: F401 - its first import is no part of the budget

        started = time.thread_time()
        try:
            compiled = _compile(pattern)
            return None if compiled is None else compiled.search(text, timeout=_SECONDS_FOR_ONE) is not None
        except TimeoutError:
            self._slow.add(pattern)
            self.timed_out = True
            return None
        finally:
            self._seconds_left -= time.thread_time() - started


def has_surrogates(pattern: str) -> bool:
    """JavaScript sees an emoji as two characters, and a pattern written for that would not match it here."""
    return re.search(r"\\u[dD][89a-fA-F]|[\ud800-\udfff]", pattern) is not None


def _unrolled_size(pattern: str) -> int:
    """Compiling has no timeout, and it unrolls each repeat's minimum: `(a{999}){999}` is a million."""
    counts = [int(count) for count in re.findall(r"(?<![pPxu])\{\s*(\d+)", pattern)]
    nested = [int(count) for count in re.findall(r"[)}]\{\s*(\d+)", pattern)]
    return sum(counts) * math.prod(count or 1 for count in nested)


@lru_cache(maxsize=512)
def _compile(pattern: str) -> "regex.Pattern[str] | None":
    import regex

    if len(pattern) > _MAX_PATTERN_LENGTH or has_surrogates(pattern) or _unrolled_size(pattern) > _MAX_UNROLLED:
        return None
    respelled = for_python(pattern)
    if len(respelled) > _MAX_RESPELLED_LENGTH:
        return None
    try:
        return regex.compile(respelled)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError):
        return None
