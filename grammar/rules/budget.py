"""Hold a grammar to a budget, as one slow compile keeps every other request waiting.

Each tool starts at the bare markup. Then the cheapest step up is taken, again and again, while it fits. So the
costliest tools are the ones left relaxed.
"""

import heapq
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from hermes_xml.grammar import limits
from hermes_xml.grammar.rules.functions import Function, Functions, FunctionWriter, Step
from hermes_xml.grammar.rules.rule_book import Rules, TooCostly
from hermes_xml.grammar.rules.schema_location import OVER_BUDGET, Relaxed
from hermes_xml.grammar.schema.keywords import COMBINATORS
from hermes_xml.grammar.schema.signature import Signature

_COST_OF_NAME = 8
_COST_OF_OPEN_CHARACTER = 5  # it is in the name, and in the trie of all the other names
_COST_OF_KEY_SET = 8
_CHARACTERS_PER_COST = {Step.REQUIRED_KEYS: 8, Step.TYPES: 2, Step.SCHEMA: 1}

_LOSSES = {
    Step.MARKUP: "only its markup is enforced",
    Step.REQUIRED_KEYS: "only its markup and required keys are enforced",
    Step.TYPES: "its bounds, lengths, counts and patterns are not enforced",
}


class _StepUp(NamedTuple):
    likely_cost: int
    position: int
    step: Step


def limit_beside(strict_cost: int) -> int:
    """The budget of a grammar whose strict tools, which are never relaxed, cost this much."""
    return max(limits.COST_LIMIT, strict_cost + limits.LEAST_BESIDE_STRICT)


def within_budget(writer: FunctionWriter, wanted: Mapping[Signature, Step], open_names: bool) -> Functions:
    """A function for each tool, at the step that is wanted or a lower one."""
    relaxable = [tool for tool in wanted if not tool.strict]
    names_cost = sum(_name_cost(tool.name, open_names=False) for tool in relaxable)
    names_opened = not open_names and names_cost > limits.MAX_FOR_CLOSED_NAMES
    bill = _Bill(writer.rules, open_names or names_opened)
    for tool, step in wanted.items():
        if tool.strict:
            bill.add(writer.write(tool, step))
    limit = limit_beside(bill.total)
    for tool in relaxable:
        bill.add(writer.write(tool, Step.MARKUP))
    _step_up(writer, bill, limit, {tool: wanted[tool] for tool in relaxable})
    functions = [_reported(bill.functions[tool.name], tool, step, names_opened) for tool, step in wanted.items()]
    joined = writer.join(functions, open_names or names_opened)
    used = {"function", *writer.rules.used_by([*joined.choices.values(), *joined.unfinished])}
    return joined._replace(rules={name: body for name, body in joined.rules.items() if name in used})


def _step_up(writer: FunctionWriter, bill: "_Bill", limit: int, wanted: Mapping[Signature, Step]) -> None:
    """Take steps towards the wanted ones, the cheapest first, until no more fit."""
    tools, rules = list(wanted), writer.rules
    most_written = rules.total_cost + limits.MAX_WRITTEN
    queue = sorted(
        _StepUp(_likely_cost(tool, Step.REQUIRED_KEYS), position, Step.REQUIRED_KEYS)
        for position, tool in enumerate(tools)
    )
    while queue and queue[0].likely_cost <= limit - bill.total and rules.total_cost < most_written:
        likely_cost, position, step = heapq.heappop(queue)
        tool, written = tools[position], rules.total_cost
        try:
            with rules.limited_to(written + 2 * likely_cost):
                function = writer.write(tool, step)
        except TooCostly as error:  # it costs more than it seemed to, so others go first
            heapq.heappush(queue, _StepUp(error.total_cost - written, position, step))
            continue
        if bill.exchange(function, limit) and step < wanted[tool]:
            higher = Step(step + 1)
            heapq.heappush(queue, _StepUp(_likely_cost(tool, higher), position, higher))


class _Bill:
    """What the chosen functions cost together. A rule that several of them use is paid for once."""

    def __init__(self, rules: Rules, open_names: bool) -> None:
        self.total = 0
        self.functions: dict[str, Function] = {}
        self._rules = rules
        self._open_names = open_names
        self._users: Counter[str] = Counter()

    def add(self, function: Function) -> None:
        """Choose the function for its tool, in place of any chosen before."""
        if function.name in self.functions:
            self._remove(self.functions[function.name])
        self.functions[function.name] = function
        used = self._used(function)
        self.total += self._own_cost(function, used)
        self._users.update(used)

    def exchange(self, function: Function, limit: int) -> bool:
        """Choose the function, if that keeps the total within the limit."""
        before = self.functions[function.name]
        self.add(function)
        fits = self.total <= limit
        if not fits:
            self.add(before)
        return fits

    def _remove(self, function: Function) -> None:
        used = self._used(function)
        self._users.subtract(used)
        self.total -= self._own_cost(function, used)

    def _used(self, function: Function) -> set[str]:
        return self._rules.used_by([function.parameters, *function.unfinished])

    def _own_cost(self, function: Function, used: set[str]) -> int:
        cost = sum(self._rules.costs[rule] for rule in used if not self._users[rule])
        needs_no_name = self._open_names and function.like_undeclared
        return cost if needs_no_name else cost + _name_cost(function.name, self._open_names)


def _name_cost(name: str, open_names: bool) -> int:
    return _COST_OF_NAME + len(name) * (_COST_OF_OPEN_CHARACTER if open_names else 1)


def _likely_cost(signature: Signature, step: Step) -> int:
    """A guess from the schema's text, as to read its shapes takes time too."""
    schema = signature.tidy_schema
    required = schema.get("required", ())
    cost: int = _COST_OF_KEY_SET * 2 ** min(len(required), limits.MAX_TRACKED) + sum(map(len, required))
    if step is Step.REQUIRED_KEYS and COMBINATORS.isdisjoint(schema):
        return cost
    return cost + len(repr(schema)) // _CHARACTERS_PER_COST[step]


def _reported(function: Function, tool: Signature, wanted: Step, names_opened: bool) -> Function:
    losses = []
    if function.step < wanted:
        losses.append(_LOSSES[function.step])
    if names_opened and not tool.strict:
        losses.append("an undeclared name may be written")
    if not losses:
        return function
    reason = f"the tools are past the grammar's budget, so {', and '.join(losses)}"
    return function._replace(relaxed=(Relaxed(function.name, "", OVER_BUDGET, reason), *function.relaxed))
