"""A request's regular expressions: respell one for Python, and match it so that it cannot stall the server.

JSON Schema's patterns are ECMA-262's, and the mask and the checker must read them alike. As JSON Schema advises, they
are read as with the flag `u`. What only Python has, such as `(?P<name>` or `\\A`, is kept.
"""

import math
import re
import sys
import time
from functools import lru_cache
from typing import TYPE_CHECKING

from hermes_xml.grammar import limits

if TYPE_CHECKING:
    import regex

# Each set as the inside of a class, and the inside of the class for all other characters.
_LAST = chr(sys.maxunicode)
_SETS = {
    r"\d": "0-9",
    r"\D": f"\0-/:-{_LAST}",
    r"\w": "0-9A-Z_a-z",
    r"\W": f"\0-/:-@\\[-^`{{-{_LAST}",
    r"\s": "\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
    r"\S": (
        "\0-\b\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff"
        f"\u3001-\ufefe\uff00-{_LAST}"
    ),
}
_WORD = "[0-9A-Z_a-z]"

_OUTSIDE_CLASS = {
    **{escape: f"[{members}]" for escape, members in _SETS.items() if escape.islower()},
    **{escape: f"[^{_SETS[escape.lower()]}]" for escape in _SETS if escape.isupper()},
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
    ".": "[^\n\r\u2028\u2029]",
    "$": r"\Z",  # Python's also matches before a final line break
    "[^]": f"[\0-{_LAST}]",
    "[]": f"[^\0-{_LAST}]",
    "(?<": "(?P<",
    "{": r"\{",  # to `regex`, `x{e}` is a fuzzy match
}
# An inline flag gives these another meaning, which Python has too.
_CHANGED_BY_FLAG = {".": re.compile(r"\(\?[a-z]*s"), "$": re.compile(r"\(\?[a-z]*m")}

_ESCAPE = r"\\(?:[pPNu]\{[^{}]*\}|k<\w+>|c[A-Za-z]|.)"
_POSIX_CLASS = r"\[:\^?[a-z]+:\]"
# With the flag `u`, `[^]]` is an error. Its author meant Python's class, which begins with a bracket.
_CLASS = rf"\[\^?(?:\](?=[^\[\]\\]*\]))?(?:\\.|{_POSIX_CLASS}|[^\]\\])*\]"
_TOKEN = re.compile(rf"{_ESCAPE}|{_CLASS}|\(\?<(?=\w)|\{{\d*(?:,\d*)?\}}|[.${{]|\[.*", re.DOTALL)
_MEMBER = re.compile(rf"(?P<before>-?)(?P<set>\\[dDwWsS])(?P<after>-?)|{_ESCAPE}|{_POSIX_CLASS}|\[", re.DOTALL)


class Unsupported(Exception):
    """The message says why a pattern or a grammar cannot be enforced."""


@lru_cache(maxsize=512)
def for_python(pattern: str) -> str:
    """The pattern as both `re` and `regex` must be given it."""
    kept = {token for token, flag in _CHANGED_BY_FLAG.items() if flag.search(pattern)}
    return _TOKEN.sub(lambda found: found[0] if found[0] in kept else _respelled(found[0]), pattern)


def with_wide_dots(pattern: str) -> str:
    """Keep the meaning of `.` in a pattern from Lark or Rust, where it stops only at `\\n`."""
    if _CHANGED_BY_FLAG["."].search(pattern):
        return pattern
    return _TOKEN.sub(lambda found: r"[^\n]" if found[0] == "." else found[0], pattern)


def _respelled(token: str) -> str:
    if token in _OUTSIDE_CLASS:
        return _OUTSIDE_CLASS[token]
    if token.startswith("["):
        return "[" + _MEMBER.sub(_member, token[1:])
    return _escape(token)


def _member(found: re.Match[str]) -> str:
    if found["set"]:  # a hyphen beside a set is itself, as in `[\w-.]`
        return re.escape(found["before"]) + _SETS[found["set"]] + re.escape(found["after"])
    return r"\[" if found[0] == "[" else _escape(found[0])


def _escape(token: str) -> str:
    if found := re.fullmatch(r"\\u\{([0-9a-fA-F]{1,6})\}", token):
        return rf"\U{found[1]:0>8}"
    if found := re.fullmatch(r"\\c([A-Za-z])", token):
        return rf"\x{ord(found[1]) % 32:02x}"
    if found := re.fullmatch(r"\\k<(\w+)>", token):
        return f"(?P={found[1]})"
    return token


class PatternSearch:
    """Searches that share one budget of time. Make one for each request, so that none bears on another."""

    def __init__(self) -> None:
        self.timed_out = False
        """Whether a search went unanswered for lack of time."""
        self._seconds_left = limits.SECONDS_FOR_SEARCHES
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
            return None if compiled is None else compiled.search(text, timeout=limits.SECONDS_FOR_SEARCH) is not None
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

    if (
        len(pattern) > limits.MAX_PATTERN_LENGTH
        or has_surrogates(pattern)
        or _unrolled_size(pattern) > limits.MAX_UNROLLED
    ):
        return None
    respelled = for_python(pattern)
    if len(respelled) > limits.MAX_RESPELLED_LENGTH:
        return None
    try:
        return regex.compile(respelled)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError):
        return None
