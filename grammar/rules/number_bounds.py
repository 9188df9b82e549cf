"""Regular expressions for the JSON numbers within bounds. They are exact for fractions of any length."""

import math
from collections.abc import Iterator
from decimal import Decimal

from hermes_xml.grammar import limits
from hermes_xml.grammar.schema.shapes import Bound, Number

_MAX_EXPONENT = 999
_ZERO = Bound(Decimal(0), exclusive=False)
_FRACTION = r"(\.[0-9][0-9]*)?"


def is_too_long(bound: Bound) -> bool:
    return bound.value.adjusted() >= limits.MAX_DIGITS or int(bound.value.as_tuple().exponent) < -limits.MAX_DIGITS


def spellings(number: Number) -> list[str]:
    """Expressions that together match the number's values; none if it has none."""
    low, high = number.low, number.high
    if number.integer and low:
        low = _whole(math.floor(low.value) + 1 if low.exclusive else math.ceil(low.value))
    if number.integer and high:
        high = _whole(math.ceil(high.value) - 1 if high.exclusive else math.floor(high.value))
    expressions = _magnitudes(low, high, number.integer)
    # "-0" is written only where other negative numbers are.
    if low is None or low.value < 0:
        expressions += ["-" + magnitude for magnitude in _magnitudes(_negated(high), _negated(low), number.integer)]
    return expressions


def _negated(bound: Bound | None) -> Bound | None:
    return None if bound is None else Bound(bound.value.copy_negate(), bound.exclusive)


def _whole(value: int) -> Bound:
    return Bound(Decimal(value), exclusive=False)


def _is_empty(low: Bound, high: Bound | None) -> bool:
    if high is None:
        return False
    if low.value == high.value:
        return low.exclusive or high.exclusive
    return low.value > high.value


def _magnitudes(low: Bound | None, high: Bound | None, integer: bool) -> list[str]:
    """Expressions for the numbers within the bounds that have no sign."""
    if low is None or low.value < 0:
        low = _ZERO
    if _is_empty(low, high):
        return []
    expressions = list(_plain(low, high, integer))
    if not integer:
        expressions += _scientific(low, high)
    return expressions


def _digits(bound: Bound) -> tuple[int, str]:
    """The width of a bound's whole part, and all its digits."""
    whole, _, fraction = f"{bound.value.copy_abs():f}".partition(".")
    return len(whole), whole + fraction.rstrip("0")


def _plain(low: Bound, high: Bound | None, integer: bool) -> Iterator[str]:
    low_width, low_digits = _digits(low)
    high_width, high_digits = _digits(high) if high else (low_width, None)
    for width in range(low_width, high_width + 1):
        narrowest = width == low_width
        floor = low_digits if narrowest else "1".ljust(width, "0")
        ceiling = high_digits if width == high_width else None
        span = _Span(width, integer, narrowest and low.exclusive, high is not None and high.exclusive)
        yield from span.choices(0, floor, ceiling)
    if high is None:
        yield "[1-9]" + "[0-9]" * low_width + "[0-9]*" + ("" if integer else _FRACTION)


class _Span:
    """Numbers whose whole part has `width` digits. A bound is the digits still to compare, or None once passed."""

    def __init__(self, width: int, integer: bool, low_exclusive: bool, high_exclusive: bool) -> None:
        self._width = width
        self._integer = integer
        self._low_exclusive = low_exclusive
        self._high_exclusive = high_exclusive

    def choices(self, position: int, low: str | None, high: str | None) -> list[str]:
        if low is not None and not low.strip("0") and not self._low_exclusive:
            low = None
        if low is None and high is None:
            if position > self._width:
                return ["[0-9]*"]
            return ["[0-9]" * (self._width - position) + ("" if self._integer else _FRACTION)]
        if position < self._width:
            return self._next_digit(position, low, high)
        may_stop = low is None and (high != "" or not self._high_exclusive)
        stop = [""] if may_stop else []
        if self._integer:
            return stop
        point = r"\." if position == self._width else ""
        if high == "":
            return ["", point + "00*"] if may_stop else []
        if low == "" and high is None:
            return [point + "0*[1-9][0-9]*"]
        return stop + [point + choice for choice in self._next_digit(position, low, high)]

    def _next_digit(self, position: int, low: str | None, high: str | None) -> list[str]:
        first = -1 if low is None else int(low[:1] or 0)
        last = 10 if high is None else int(high[0])
        pieces = []
        if last - first > 1:  # a digit between the bounds' own passes them both
            pieces.append((f"[{first + 1}-{last - 1}]", self.choices(position + 1, None, None)))
        for digit in sorted({first, last} - {-1, 10}):
            rest_low = low[1:] if low is not None and digit == first else None
            rest_high = high[1:] if high is not None and digit == last else None
            pieces.append((str(digit), self.choices(position + 1, rest_low, rest_high)))
        return [head + _group(rest) for head, rest in pieces if rest]


def _group(choices: list[str]) -> str:
    written = [choice for choice in choices if choice]
    if len(choices) == 1 or not written:
        return choices[0]
    group = f"({'|'.join(written)})"
    return f"{group}?" if "" in choices else group


def _scientific(low: Bound, high: Bound | None) -> Iterator[str]:
    """One digit before the point, as JSON writers have it."""
    if high and not high.value:
        return
    first = low.value.adjusted() if low.value else -_MAX_EXPONENT - 1
    last = high.value.adjusted() if high else _MAX_EXPONENT + 1
    for exponent in sorted({first, last} - {-_MAX_EXPONENT - 1, _MAX_EXPONENT + 1}):
        floor = Bound(low.value.scaleb(-first), low.exclusive) if exponent == first else _whole(1)
        ceiling = Bound(high.value.scaleb(-last), high.exclusive) if high and exponent == last else None
        if not _is_empty(floor, ceiling):
            span = _Span(1, False, floor.exclusive, bool(ceiling and ceiling.exclusive))
            mantissas = span.choices(0, _digits(floor)[1], _digits(ceiling)[1] if ceiling else None)
            yield _group(mantissas) + _exponents(exponent, exponent)
    if last - first > 1:
        yield "[1-9]" + _FRACTION + _exponents(first + 1, last - 1)


def _exponents(first: int, last: int) -> str:
    choices = []
    for sign, least, most in ((r"\+?", max(first, 0), last), ("-", max(-last, 1), -first)):
        if least <= most:
            digits = _group(list(_plain(_whole(least), _whole(most), integer=True)))
            choices.append(f"{sign}0?{digits}")
    return "[eE]" + _group(choices)
