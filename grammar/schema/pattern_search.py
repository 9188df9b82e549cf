"""Match a request's pattern in such a way that it cannot stall the server."""

import math
import re
from collections import deque
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

_SECONDS = 0.02
_MAX_PATTERN_LENGTH = 2_000
_MAX_UNROLLED = 20_000

# A pattern that timed out is not tried again, or a thousand keys would each wait for it.
_slow: deque[str] = deque(maxlen=64)


def has_surrogates(pattern: str) -> bool:
    """JavaScript sees an emoji as two characters, and a pattern written for that would not match it here."""
    return re.search(r"\\u[dD][89a-fA-F]|[\ud800-\udfff]", pattern) is not None


def search(pattern: str, text: str) -> bool | None:
    """Whether `pattern` occurs in `text`; None if the pattern is unreadable or too slow."""
    usable = len(pattern) <= _MAX_PATTERN_LENGTH and pattern not in _slow and not has_surrogates(pattern)
    compiled = _compile(pattern) if usable else None
    try:
        return None if compiled is None else compiled.search(text, timeout=_SECONDS) is not None
    except TimeoutError:
        _slow.append(pattern)
        return None


@lru_cache(maxsize=512)
def _compile(pattern: str) -> "regex.Pattern[str] | None":
    import regex

    # Compiling has no timeout, and it unrolls each repeat's minimum.
    counts = [int(count) for count in re.findall(r"(?<![pPxu])\{\s*(\d+)", pattern)]
    nested = [int(count) for count in re.findall(r"[)}]\{\s*(\d+)", pattern)]
    if sum(counts) * math.prod(count or 1 for count in nested) > _MAX_UNROLLED:
        return None
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError):
        return None
