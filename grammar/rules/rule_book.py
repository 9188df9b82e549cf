"""The rules made for one request, and what they will cost to compile.

A cost is counted in bytes of plain text: xgrammar tries each against the vocabulary.
"""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from hermes_xml.grammar.format.tags import NAME_END
from hermes_xml.grammar.rules.lark_text import TEXT, literal

_COST_OF_RULE = 3
_SYMBOLS_PER_COST = 8
_COST_OF_COUNTED_RUN = 20

_REPEAT = re.compile(r"(\w?)\{(\d+),(\d*)\}")
_NAME = re.compile(r"\b[a-z_]+_\d+\b")


class TooCostly(Exception):
    """A rule would take the total cost past its limit."""

    def __init__(self, total_cost: int) -> None:
        self.total_cost = total_cost


class Rules:
    """Named rules in Lark. Rules with the same body are made once."""

    def __init__(self) -> None:
        self.bodies: dict[str, str] = {}
        self.costs: dict[str, int] = {}
        self.total_cost = 0
        self._limit = math.inf
        self._names: dict[str, str] = {}
        self._symbols: dict[str, str] = {}
        self._count = 0

    @contextmanager
    def limited_to(self, limit: float) -> Iterator[None]:
        """Inside it, a rule that would take `total_cost` past the limit raises TooCostly, and is not made."""
        self._limit = limit
        try:
            yield
        finally:
            self._limit = math.inf

    def reserve(self, stem: str) -> str:
        """A name for a rule that is defined later."""
        self._count += 1
        return f"{stem}_{self._count}"

    def define(self, name: str, choices: Iterable[str], extra_cost: int = 0) -> None:
        """`extra_cost` is for a class of characters that much of the vocabulary fits."""
        self._keep(name, _body(choices), extra_cost)

    def add(self, stem: str, *choices: str, extra_cost: int = 0) -> str:
        body = _body(choices)
        if body not in self._names:
            name = self.reserve(stem)
            self._keep(name, body, extra_cost)
            self._names[body] = name
        return self._names[body]

    def either(self, stem: str, *choices: str) -> str:
        """As `add`, but a lone rule's name is given back as it is."""
        return choices[0] if len(choices) == 1 and choices[0].isidentifier() else self.add(stem, *choices)

    def shared(self, stem: str, *choices: str, extra_cost: int = 0) -> str:
        """A rule of plain text that xgrammar compiles once, and does not copy into the rules that begin with it."""
        return self.add(stem, self.add(stem, *choices, extra_cost=extra_cost))

    def in_tag(self, stem: str, word: str) -> str:
        """A tool's name or a key, and its tag's end."""
        return self.shared(stem, literal(word + NAME_END))

    def repeating(self, stem: str, character: str, end: str) -> str:
        """One or more of `character`, then `end`. As it loops on itself, it has one costly state and not two."""
        name = self.reserve(stem)
        self.define(name, [f"{character} {name}", f"{character} {end}"])
        return name

    def charge(self, cost: int) -> None:
        """Count work towards the limit."""
        if self.total_cost + cost > self._limit:
            raise TooCostly(self.total_cost + cost)
        self.total_cost += cost

    def used_by(self, choices: Iterable[str]) -> set[str]:
        """The names of the rules that the choices are made of."""
        used: set[str] = set()
        waiting = [TEXT.sub("", choice) for choice in choices]
        while waiting:
            new = set(_NAME.findall(waiting.pop())) - used
            used |= new
            waiting += (self._symbols[name] for name in new)
        return used

    def _keep(self, name: str, body: str, extra_cost: int) -> None:
        symbols = TEXT.sub("", body)
        cost = _cost(body, symbols) + extra_cost
        self.charge(cost)
        self.costs[name] = cost
        self.bodies[name] = body
        self._symbols[name] = symbols


def _body(choices: Iterable[str]) -> str:
    # Not "(...)?", which xgrammar makes into three rules: its compile time is rules times states.
    return " | ".join(choice or '""' for choice in dict.fromkeys(choices))


def _cost(body: str, symbols: str) -> int:
    """`symbols` is the body without its strings and regular expressions."""
    cost = _COST_OF_RULE + symbols.count(" ") // _SYMBOLS_PER_COST
    if len(symbols) == len(body) and "{" not in symbols:
        return cost
    for text in TEXT.findall(body):
        # An expression spends a few characters on each state: [0-9].
        cost += len(text.encode()) - 2 if text.startswith('"') else len(text) // 2
    for after_rule, low, high in _REPEAT.findall(symbols):
        # A rule's repeat is unrolled, and a class's is counted.
        cost += _COST_OF_RULE * int(high or low) if after_rule else _COST_OF_COUNTED_RUN
    return cost
