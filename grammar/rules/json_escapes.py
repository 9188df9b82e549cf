"""The escapes by which a JSON string may spell one of some characters."""

import json
from functools import lru_cache

from hermes_xml.grammar.rules.lark_text import (
    LAST_CODE_POINT,
    Ranges,
    char_class,
    invert,
    literal,
    merge,
    ranges_of,
    subtract,
)

JSON_ESCAPED = merge([(0, 0x1F), *ranges_of('"\\')])
"""The characters that JSON has to escape."""

_ONE_UNIT: Ranges = ((0x80, 0xD7FF), (0xE000, 0xFFFF))
_TWO_UNITS: Ranges = ((0x10000, LAST_CODE_POINT),)
_HIGH_SURROGATE, _LOW_SURROGATE = 0xD800, 0xDC00
_BITS_IN_SURROGATE = 10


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
