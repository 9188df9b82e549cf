"""Regular expressions for the JSON numbers within bounds. They are exact for fractions of any length."""

import math
from collections.abc import Iterator
from decimal import Decimal

from hermes_xml.grammar.schema.shapes import Bound, Number

MAX_DIGITS = 24
_MAX_EXPONENT = 999
_ZERO = Bound(Decimal(0), exclusive=False)
_FRACTION = r"(\.[0-9][0-9]*)?"


def is_too_long(bound: Bound) -> bool:
    return bound.value.adjusted() >= MAX_DIGITS or int(bound.value.as_tuple().exponent) < -MAX_DIGITS


def spellings(number: Number) -> list[str]:
    """Expressions that together match the number's values; none if it has none."""
    low, high = number.low, number.high
    if number.integer:
        low = low and _whole(math.floor(low.value) + 1 if low.exclusive else math.ceil(low.value))
        high = high and _whole(math.ceil(high.value) - 1 if high.exclusive else math.floor(high.value))
    negated_low, negated_high = (b and Bound(b.value.copy_negate(), b.exclusive) for b in (high, low))
    # "-0" is written only where other negative numbers are.
    negative = [] if low and low.value >= 0 else _magnitudes(negated_low, negated_high, number.integer)
    return [*_magnitudes(low, high, number.integer), *("-" + spelling for spelling in negative)]


def _whole(value: int) -> Bound:
    return Bound(Decimal(value), exclusive=False)


def _is_empty(low: Bound, high: Bound | None) -> bool:
    return high is not None and (
        low.value > high.value or (low.value == high.value and (low.exclusive or high.exclusive))
    )


def _magnitudes(low: Bound | None, high: Bound | None, integer: bool) -> list[str]:
    low = low if low and low.value >= 0 else _ZERO
    if _is_empty(low, high):
        return []
    return [*_plain(low, high, integer), *(() if integer else _scientific(low, high))]


def _digits(bound: Bound) -> tuple[int, str]:
    """The width of a bound's whole part, and all its digits."""
    whole, _, fraction = f"{bound.value.copy_abs():f}".partition(".")
    return len(whole), whole + fraction.rstrip("0")


def _plain(low: Bound, high: Bound | None, integer: bool) -> Iterator[str]:
    low_width, low_digits = _digits(low)
    high_width, high_digits = _digits(high) if high else (low_width, None)
    for width in range(low_width, high_width + 1):
        floor, exclusive = (low_digits, low.exclusive) if width == low_width else ("1".ljust(width, "0"), False)
        span = _Span(width, integer, exclusive, bool(high and high.exclusive))
        yield from span.choices(0, floor, high_digits if width == high_width else None)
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
        if self._integer:
            return [""] * may_stop
        point = r"\." if position == self._width else ""
        if high == "":
            return ["", point + "00*"] if may_stop else []
        if low == "" and high is None:
            return [point + "0*[1-9][0-9]*"]
        return [""] * may_stop + [point + choice for choice in self._next_digit(position, low, high)]

    def _next_digit(self, position: int, low: str | None, high: str | None) -> list[str]:
        first = -1 if low is None else int(low[:1] or 0)
        last = 10 if high is None else int(high[0])
        pieces = [(f"[{first + 1}-{last - 1}]", self.choices(position + 1, None, None))] if last - first > 1 else []
        for digit in sorted({first, last} - {-1, 10}):
            rest_low = low[1:] if low is not None and digit == first else None
            rest_high = high[1:] if high is not None and digit == last else None
            pieces.append((str(digit), self.choices(position + 1, rest_low, rest_high)))
        return [head + _group(rest) for head, rest in pieces if rest]


def _group(choices: list[str]) -> str:
    written = [choice for choice in choices if choice]
    if len(choices) == 1 or not written:
        return choices[0]
    return f"({'|'.join(written)}){'?' * (len(written) < len(choices))}"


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
    signs = ((r"\+?", max(first, 0), last), ("-", max(-last, 1), -first))
    return "[eE]" + _group(
        [f"{sign}0?{_group(list(_plain(_whole(a), _whole(b), integer=True)))}" for sign, a, b in signs if a <= b]
    )
