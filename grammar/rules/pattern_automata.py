"""A schema's `pattern` as a deterministic automaton.

Written out a rule to a state, it has no ambiguity for the matcher to follow and no dead ends for a model to enter.
"""

import importlib
import sys
import warnings
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from hermes_xml.grammar import limits
from hermes_xml.grammar.rules.lark_text import LAST_CODE_POINT, Ranges, invert, merge
from hermes_xml.grammar.schema.regexes import Unsupported, for_python, has_surrogates

_regex_syntax: Any = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")

# A step is a visit to one node.
_STEPS_FOR_RANGE = 4
_STEPS_TO_COMPARE_STATES = 5

EVERYTHING: Ranges = ((0, LAST_CODE_POINT),)


Move = tuple[Ranges, int]
"""Some characters, and the number of the state that they lead to."""


@dataclass(frozen=True)
class State:
    accepts: bool
    moves: tuple[Move, ...]


class Attempt(NamedTuple):
    """A pattern's states, or the reason why it has none, and the steps that it took to find out."""

    states: tuple[State, ...]
    reason: str
    steps: int


@lru_cache(maxsize=512)
def attempt(patterns: tuple[str, ...], min_length: int, max_length: int | None, size: limits.PatternSize) -> Attempt:
    """The states that accept each string of these lengths in which all the patterns occur. The first is the start.

    Steps are counted, not timed, so the outcome can be reused.
    """
    graph = _Graph(size)
    try:
        for pattern in patterns:
            graph.add(_parse(pattern, size))
        states = _determinise(graph, min_length, max_length)
        graph.spend(_STEPS_TO_COMPARE_STATES * len(states) ** 2)
        return Attempt(_prune(states), "", graph.steps)
    except Unsupported as error:
        return Attempt((), str(error), graph.steps)
    except (_regex_syntax.error, RecursionError, OverflowError, ValueError):
        return Attempt((), "its syntax is not supported", graph.steps)


def _parse(pattern: str, size: limits.PatternSize) -> Any:
    if len(pattern) > size.length:
        raise Unsupported("it is too long")
    if "[:" in pattern and ":]" in pattern:
        raise Unsupported("it has a POSIX class")
    if has_surrogates(pattern):
        raise Unsupported("it spells characters as surrogate pairs")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = _regex_syntax.parse(for_python(pattern))
    if tree.state.flags & ~_regex_syntax.SRE_FLAG_UNICODE:
        raise Unsupported("it sets flags")
    return tree


class _Graph:
    """Patterns as nondeterministic automata, side by side. An edge is a set of characters, an anchor, or None."""

    def __init__(self, size: limits.PatternSize) -> None:
        self.size = size
        self.steps = 0
        self.edges: list[list[tuple[Ranges | str | None, int]]] = []
        self.starts: set[int] = set()
        self.ends: set[int] = set()

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > limits.STEPS_FOR_PATTERN:
            raise Unsupported("it has too many states")

    def add(self, tree: Any) -> None:
        start, end = self._node(), self._node()
        self.starts.add(start)
        self.ends.add(end)
        # A pattern may match anywhere in the string.
        self.edges[start].append((EVERYTHING, start))
        self.edges[end].append((EVERYTHING, end))
        self.edges[self._sequence(tree, start)].append((None, end))

    def _node(self) -> int:
        if len(self.edges) > self.size.nodes:
            raise Unsupported("it has too many states")
        self.edges.append([])
        return len(self.edges) - 1

    def _step(self, node: int, label: Ranges | str | None) -> int:
        target = self._node()
        self.edges[node].append((label, target))
        return target

    def _sequence(self, items: Any, node: int) -> int:
        node = self._step(node, None)
        for operation, argument in items:
            node = self._item(operation.name, argument, node)
        return node

    def _item(self, operation: str, argument: Any, node: int) -> int:
        if operation in ("LITERAL", "NOT_LITERAL", "IN"):
            characters = _characters(operation, argument)
            self.spend(_STEPS_FOR_RANGE * (len(argument) if operation == "IN" else 1))
            return self._step(node, characters)
        if operation == "AT":
            return self._step(node, "^" if "BEGINNING" in argument.name else "$")
        if operation == "SUBPATTERN" and not argument[1] and not argument[2]:
            return self._sequence(argument[3], node)
        end = self._node()
        if operation == "BRANCH":
            for branch in argument[1]:
                self.edges[self._sequence(branch, node)].append((None, end))
        elif operation in ("MAX_REPEAT", "MIN_REPEAT"):
            self._repeat(*argument, node=node, end=end)
        else:
            raise Unsupported("it has a lookaround, a back-reference, a word boundary or a flag")
        return end

    def _repeat(self, low: int, high: int, body: Any, *, node: int, end: int) -> None:
        for _ in range(low):
            node = self._sequence(body, node)
        too_long = high > max(low, limits.LONG_REPEAT) and not self.size.long_repeats
        if high == _regex_syntax.MAXREPEAT or too_long:
            node = self._step(node, None)
            self.edges[self._sequence(body, node)].append((None, node))
        else:
            for _ in range(high - low):
                self.edges[node].append((None, end))
                node = self._sequence(body, node)
        self.edges[node].append((None, end))

    def closure(self, nodes: set[int], anchors: str) -> set[int]:
        """The nodes reached with no character, where `anchors` hold."""
        reached, waiting = set(nodes), list(nodes)
        while waiting:
            for label, target in self.edges[waiting.pop()]:
                if target not in reached and (label is None or (isinstance(label, str) and label in anchors)):
                    reached.add(target)
                    waiting.append(target)
        self.spend(len(reached))
        return reached


def _characters(operation: str, argument: Any) -> Ranges:
    if operation == "RANGE":
        return (argument,)
    if operation == "IN":
        ranges = merge(r for op, value in argument if op.name != "NEGATE" for r in _characters(op.name, value))
        return invert(ranges) if argument[0][0].name == "NEGATE" else ranges
    return ((argument, argument),) if operation == "LITERAL" else invert(((argument, argument),))


def _determinise(graph: _Graph, min_length: int, max_length: int | None) -> list[State]:
    def position(nodes: set[int], length: int, anchors: str = "") -> tuple[frozenset[int], bool, int]:
        nodes = graph.closure(nodes, anchors)
        accepts = graph.ends <= graph.closure(nodes, anchors + "$") and length >= min_length
        moving = (node for node in nodes if any(isinstance(label, tuple) for label, _ in graph.edges[node]))
        counted = length if max_length is not None else min(length, min_length)
        return frozenset(graph.ends if graph.ends <= nodes else moving), accepts, counted

    positions = [position(graph.starts, 0, "^")]
    numbers = {positions[0]: 0}
    states = []
    for nodes, accepts, length in positions:
        edges = [(label, to) for node in nodes for label, to in graph.edges[node] if isinstance(label, tuple)]
        graph.spend(sum(len(ranges) for ranges, _ in edges) * (_STEPS_FOR_RANGE + len(edges) // 8))
        moves: dict[int, list[tuple[int, int]]] = {}
        for targets, ranges in _partition(edges if length != max_length else []).items():
            target = position(set(targets), length + 1)
            if target not in numbers:
                if len(positions) > graph.size.states:
                    raise Unsupported("it has too many states")
                numbers[target] = len(positions)
                positions.append(target)
            moves.setdefault(numbers[target], []).extend(ranges)
        states.append(State(accepts, tuple((merge(ranges), target) for target, ranges in moves.items())))
    return states


def _partition(edges: list[tuple[Ranges, int]]) -> dict[frozenset[int], list[tuple[int, int]]]:
    """The characters, grouped by the nodes that they lead to."""
    changes: dict[int, set[int]] = {}
    for number, (ranges, _) in enumerate(edges):
        for low, high in ranges:
            changes.setdefault(low, set()).add(number)
            changes.setdefault(high + 1, set()).add(number)
    groups: dict[frozenset[int], list[tuple[int, int]]] = {}
    active: set[int] = set()
    points = sorted(changes)
    for low, after in pairwise(points):
        active ^= changes[low]
        groups.setdefault(frozenset(edges[number][1] for number in active), []).append((low, after - 1))
    return groups


def _prune(states: list[State]) -> tuple[State, ...]:
    """Drop the states from which no string is accepted, and join those that accept the same strings."""
    live = {number for number, state in enumerate(states) if state.accepts}
    while more := {n for n, s in enumerate(states) if n not in live and any(to in live for _, to in s.moves)}:
        live |= more
    if 0 not in live:
        raise Unsupported("no string fits it")
    group = dict.fromkeys(sorted(live), 0)
    while True:
        kinds: dict[State, int] = {}
        refined = {number: kinds.setdefault(_regroup(states[number], group), len(kinds)) for number in group}
        if refined == group:
            break
        group = refined
    return tuple(kinds)


def _regroup(state: State, group: dict[int, int]) -> State:
    moves: dict[int, Ranges] = {}
    for ranges, target in state.moves:
        if target in group:
            moves[group[target]] = merge(moves.get(group[target], ()) + ranges)
    return State(state.accepts, tuple(sorted((ranges, target) for target, ranges in moves.items())))
