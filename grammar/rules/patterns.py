"""Rules for the strings that fit a pattern, a rule to each state of its automaton.

Each state that takes most of the vocabulary costs about a tenth of a second to compile, so they are rationed.
"""

from functools import cached_property
from typing import Any

from hermes_xml.grammar import limits
from hermes_xml.grammar.format.tags import NAME_END, VALUE_END
from hermes_xml.grammar.rules.lark_text import (
    JSON_ESCAPED,
    QUOTE,
    Ranges,
    contains,
    escapes,
    invert,
    literal,
    one_of,
    ranges_of,
    subtract,
)
from hermes_xml.grammar.rules.pattern_automata import EVERYTHING, Attempt, Move, State, attempt
from hermes_xml.grammar.rules.rule_book import Rules
from hermes_xml.grammar.schema.regexes import Unsupported
from hermes_xml.grammar.schema.shapes import TextGrammar
from hermes_xml.grammar.schema.text_grammars import as_pattern

_COST_OF_MILLISECOND = 16  # in the units of rule_book.py

# By the text that ends a string: the characters that cannot stand in it as they are, and the rule for any rest of it.
_BARRED: dict[str, Ranges] = {QUOTE: JSON_ESCAPED, VALUE_END: (), NAME_END: ranges_of(">\r\n")}
_FREE_REST = {QUOTE: "json_string_rest", VALUE_END: "value"}

_BACKSLASH = literal("\\")
_LINE_BREAK = ranges_of("\n")
_IN_LINE = invert(_LINE_BREAK)
_ASCII: Ranges = ((0, 0x7F),)
_FEW_CHARACTERS = 32


class Patterns:
    """Writes the patterns of one request, each once, until their allowance is spent."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._allowance = limits.MILLISECONDS_FOR_PATTERNS
        self._steps_left = limits.STEPS_FOR_PATTERNS
        self._attempts: dict[tuple[Any, ...], Attempt] = {}
        self._tried: set[tuple[str, ...]] = set()
        self._grammars: set[TextGrammar] = set()
        self._written: dict[tuple[tuple[State, ...], str], str] = {}

    def matching(
        self,
        patterns: tuple[str, ...],
        end: str,
        min_length: int = 0,
        max_length: int | None = None,
        size: limits.PatternSize = limits.USUAL_PATTERN,
    ) -> str:
        """The strings in which all the patterns occur, then `end`: a quote, a value's closer or a tag's end."""
        if patterns not in self._tried and len(self._tried) >= limits.MAX_PATTERNS:
            raise Unsupported(f"the tools have more than {limits.MAX_PATTERNS} patterns")
        self._tried.add(patterns)
        states = self._states(patterns, min_length, max_length, size)
        if (states, end) not in self._written:
            self._written[states, end] = self._write(states, end)
        return self._written[states, end]

    def fitting(self, grammar: TextGrammar, end: str) -> str:
        """The strings that fit a custom tool's grammar, then `end`."""
        if grammar not in self._grammars and len(self._grammars) >= limits.MAX_GRAMMARS:
            raise Unsupported(f"the tools have more than {limits.MAX_GRAMMARS} grammars")
        self._grammars.add(grammar)
        return self.matching((as_pattern(grammar),), end, size=limits.GRAMMAR_PATTERN)

    def _states(self, *arguments: Any) -> tuple[State, ...]:
        if arguments not in self._attempts:
            if self._steps_left <= 0:
                raise Unsupported("the tools' patterns take too long to read")
            self._attempts[arguments] = attempt(*arguments)
            self._steps_left -= self._attempts[arguments].steps
        states, reason, _ = self._attempts[arguments]
        if not states:
            raise Unsupported(reason)
        return states

    def _write(self, states: tuple[State, ...], end: str) -> str:
        limited = {number: state for number, state in enumerate(states) if not _takes_anything(state, number)}
        if end == VALUE_END and _could_take_closer(states, set(limited)):
            raise Unsupported("it could take the closing tag for text")
        line_moves = _line_moves(states) if end == VALUE_END else {}
        moves = [move for state in limited.values() for move in state.moves if move not in line_moves]
        milliseconds = sum(_milliseconds(ranges) for ranges, _ in moves)
        if milliseconds > min(limits.MILLISECONDS_FOR_PATTERN, self._allowance):
            raise Unsupported("it would be slow to compile")

        names = [self._rules.reserve("pattern") for _ in states]

        def choices_for(move: Move) -> list[str]:
            if move in line_moves:
                return [f"{self._line} {names[line_moves[move]]}"]
            ranges, target = move
            return [f"{way} {names[target]}" for way in self._spell(ranges, end)]

        for number, state in enumerate(states):
            if number not in limited and end in _FREE_REST:
                choices = [_FREE_REST[end]]
            else:
                choices = [choice for move in state.moves for choice in choices_for(move)]
                if state.accepts:
                    choices.append(literal(end))
            extra_cost = milliseconds * _COST_OF_MILLISECOND if number == 0 else 0
            # A state whose every character is barred from a tag still needs a rule.
            self._rules.define(names[number], choices or [names[number]], extra_cost)
        self._allowance -= milliseconds
        return names[0]

    def _spell(self, ranges: Ranges, end: str) -> list[str]:
        """The ways to write one of the characters in a string that stops at `end`."""
        plain = subtract(ranges, _BARRED[end])
        ways = [one_of(plain)] if plain else []
        if end == QUOTE and (escaped := escapes(ranges)):
            ways.append(f"{_BACKSLASH} {self._rules.shared('escape', *escaped)}")
        return ways

    @cached_property
    def _line(self) -> str:
        return self._rules.repeating("line", one_of(_IN_LINE), literal("\n"))


def _line_moves(states: tuple[State, ...]) -> dict[Move, int]:
    """The moves that begin `.+\\n`, each with the state after it. A patch has many, and one rule serves them all."""
    line_moves = {}
    for number, state in enumerate(states):
        targets = dict(state.moves)
        if targets.get(_IN_LINE) == number and _LINE_BREAK in targets and not state.accepts:
            line_moves[_IN_LINE, number] = targets[_LINE_BREAK]
    return line_moves


def _takes_anything(state: State, number: int) -> bool:
    """The state after `^https://` has matched."""
    return state.accepts and state.moves == ((EVERYTHING, number),)


def _could_take_closer(states: tuple[State, ...], numbers: set[int]) -> bool:
    """Whether a line that begins with `<` can follow one of the numbered states."""
    for char in "\n<":
        numbers = {target for number in numbers for ranges, target in states[number].moves if contains(ranges, char)}
    return bool(numbers)


def _milliseconds(ranges: Ranges) -> int:
    """About the milliseconds that a move takes to compile against 250,000 tokens."""
    wide = 60 if ranges[-1][1] > 0xFF and not _has_few_past_ascii(ranges) else 0
    letters = len([char for char in "aeimpst" if contains(ranges, char)]) * 3 // 2
    space = 0
    if contains(ranges, " "):  # most tokens are a space and a word
        space = 50 if wide or letters else 5
    return 1 + wide + letters + space


def _has_few_past_ascii(ranges: Ranges) -> bool:
    """`\\s` has a few characters past ASCII, with which hardly a token begins."""
    return sum(high - low + 1 for low, high in subtract(ranges, _ASCII)) <= _FEW_CHARACTERS
