"""Write Lark rules. Text from a request enters a grammar only through `literal` and `char_class`."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache

Ranges = tuple[tuple[int, int], ...]
"""Code points, as sorted inclusive ranges that do not touch."""

LAST_CODE_POINT = 0x10FFFF
EMPTY = ""
QUOTE = '"'

TEXT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|/[^/\\]*(?:\\.[^/\\]*)*/')
"""Finds the strings and regular expressions in a rule's body."""

# xgrammar ends a string at NUL, and turns a class of one character into a string.
_NUL = r"[\u0000\u0000]"

JSON_ESCAPED: Ranges = ((0, 0x1F), (0x22, 0x22), (0x5C, 0x5C))
"""The characters that JSON has to escape: the controls, the quote and the backslash."""

_PRINTABLE: Ranges = ((0x20, 0x7E),)
_SURROGATES: Ranges = ((0xD800, 0xDFFF),)
_ONE_UNIT: Ranges = ((0x80, 0xD7FF), (0xE000, 0xFFFF))
_TWO_UNITS: Ranges = ((0x10000, LAST_CODE_POINT),)
_HIGH_SURROGATE, _LOW_SURROGATE = 0xD800, 0xDC00
_BITS_IN_SURROGATE = 10


def literal(text: str) -> str:
    pieces = (json.dumps(piece, ensure_ascii=False) if piece else EMPTY for piece in text.split("\0"))
    return f" /{_NUL}/ ".join(pieces).strip()


def join(*parts: str) -> str:
    return " ".join(part for part in parts if part)


def times(low: int, high: int | None) -> str:
    """The suffix that repeats what stands before it."""
    return f"{{{low},{'' if high is None else high}}}"


def merge(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return tuple(merged)


def ranges_of(chars: Iterable[str]) -> Ranges:
    return merge((ord(char), ord(char)) for char in set(chars))


def invert(ranges: Ranges) -> Ranges:
    edges = [-1, *(edge for pair in ranges for edge in pair), LAST_CODE_POINT + 1]
    return tuple((a + 1, b - 1) for a, b in zip(edges[::2], edges[1::2], strict=True) if a + 1 < b)


def subtract(ranges: Ranges, removed: Ranges) -> Ranges:
    return invert(merge(invert(ranges) + removed))


def contains(ranges: Ranges, char: str) -> bool:
    return any(low <= ord(char) <= high for low, high in ranges)


def one_of(ranges: Ranges) -> str:
    """A terminal for one of the code points."""
    return f"/{char_class(ranges)}/"


def run_of(ranges: Ranges) -> str:
    """A terminal for any number of the code points."""
    return f"/{char_class(ranges)}*/"


def char_class(ranges: Ranges) -> str:
    """The body of a regular expression that matches one of the code points."""
    if ranges == ((0, 0),):
        return _NUL
    negated = _lacks_only_ascii(ranges)  # xgrammar 0.2.5 can negate nothing else
    listed = invert(ranges) if negated else subtract(ranges, _SURROGATES)
    # xgrammar reads a digit after \xHH as part of it, so the escaped ranges come last.
    unprintable = subtract(listed, _PRINTABLE)
    spans = (
        _class_char(low) if low == high else f"{_class_char(low)}-{_class_char(high)}"
        for low, high in subtract(listed, unprintable) + unprintable
    )
    sign = "^" if negated else ""
    return f"[{sign}{''.join(spans)}]"


def _lacks_only_ascii(ranges: Ranges) -> bool:
    lacking = invert(ranges)
    return bool(lacking) and lacking[-1][1] < 0x80


def _class_char(code: int) -> str:
    if 0x20 <= code <= 0x7E:
        return "\\" + chr(code) if chr(code) in "\\[]^-/" else chr(code)
    return f"\\u{code:04x}" if code <= 0xFFFF else chr(code)


@lru_cache(maxsize=256)
def escapes(ranges: Ranges) -> tuple[str, ...]:
    """What may follow the backslash, as Lark choices. Of ASCII, JSON writers escape only what they must."""
    needed = (chr(code) for low, high in _within(ranges, JSON_ESCAPED) for code in range(low, high + 1))
    choices = [literal(json.dumps(char)[2:-1]) for char in needed]
    if one_unit := _within(ranges, _ONE_UNIT):
        choices.append(f'"u" /{_hexadecimal(one_unit)}/')
    for highs, lows in _surrogate_pairs(_within(ranges, _TWO_UNITS)):
        choices.append(rf'"u" /{_hexadecimal(highs)}/ "\\u" /{_hexadecimal(lows)}/')
    return tuple(choices)


def _within(ranges: Ranges, bounds: Ranges) -> Ranges:
    return subtract(ranges, invert(bounds))


def _surrogate_pairs(ranges: Ranges) -> list[tuple[Ranges, Ranges]]:
    def shifted(ranges: Ranges, offset: int) -> Ranges:
        return tuple((low + offset, high + offset) for low, high in ranges)

    by_lows = _split(shifted(ranges, -_TWO_UNITS[0][0]), 2**_BITS_IN_SURROGATE)
    return [(shifted(highs, _HIGH_SURROGATE), shifted(lows, _LOW_SURROGATE)) for lows, highs in by_lows.items()]


def _hexadecimal(ranges: Ranges, digits: int = 4) -> str:
    """A regular expression for the numbers, in either letter case."""
    if not digits:
        return ""
    choices = [
        _digit_class(firsts) + _hexadecimal(rests, digits - 1)
        for rests, firsts in _split(ranges, 16 ** (digits - 1)).items()
    ]
    return choices[0] if len(choices) == 1 else f"({'|'.join(choices)})"


def _digit_class(values: Ranges) -> str:
    digits = (digit for low, high in values for value in range(low, high + 1) for digit in f"{value:x}{value:X}")
    return char_class(ranges_of(digits))


def _split(ranges: Ranges, base: int) -> dict[Ranges, Ranges]:
    """The numbers' quotients by `base`, grouped by the remainders that go with them."""
    remainders: dict[int, list[tuple[int, int]]] = {}
    for low, high in ranges:
        for quotient in range(low // base, high // base + 1):
            start = quotient * base
            remainders.setdefault(quotient, []).append((max(low - start, 0), min(high - start, base - 1)))
    quotients: dict[Ranges, list[tuple[int, int]]] = {}
    for quotient, own in remainders.items():
        quotients.setdefault(tuple(own), []).append((quotient, quotient))
    return {own: merge(group) for own, group in quotients.items()}
