"""Rules for strings: raw ones between tags, and quoted ones in JSON. Each rule takes the string's end too.

xgrammar is slow where a rule may end in the middle of most tokens, and each state that takes most of the vocabulary
costs about a tenth of a second to compile. The forms here avoid the first and ration the second.
"""

import json
from collections.abc import Callable, Iterator

from hermes_xml.grammar.format.markup import is_encodable
from hermes_xml.grammar.rules.lark_text import (
    Ranges,
    Rules,
    char_class,
    contains,
    invert,
    literal,
    merge,
    ranges_of,
    subtract,
)
from hermes_xml.grammar.rules.pattern_automata import EVERYTHING, LONG_REPEAT, State, Unsupported, automaton
from hermes_xml.grammar.schema.shapes import Note, String

MAX_COUNTED = 4096
_LINE_STEPS = 12
_MAX_PATTERNS = 128
_PATTERN_COST = 1_000
_PATTERNS_COST = 5_000

JSON_ESCAPED = merge([(0, 0x1F), *ranges_of('"\\')])
_JSON_PLAIN = f"/{char_class(invert(JSON_ESCAPED))}/"
_LINE = r"/[^<\n]/"
_QUOTE = literal('"')
_CLOSE = literal("\n</parameter>\n")

Report = Callable[[Note], None]


def json_spellings(text: str) -> list[str]:
    """A string's contents as JSON writers spell them, with and without escapes for non-ASCII."""
    modes = (False, True) if is_encodable(text) else (True,)
    return list(dict.fromkeys(json.dumps(text, ensure_ascii=mode)[1:-1] for mode in modes))


class Strings:
    def __init__(self, rules: Rules, counts_characters: bool) -> None:
        self._rules = rules
        self._counts_characters = counts_characters
        self._allowance = _PATTERNS_COST
        self._tried: set[str] = set()
        self._written: dict[tuple[tuple[State, ...], str], str] = {}

    def raw(self, string: String, report: Report) -> str:
        """A parameter's value and its closer."""
        if string.max_length == 0:
            return "value_close"
        if rule := self._patterned(string, _CLOSE, report):
            return rule
        if string.min_length == 1 and string.max_length is None:
            report(Note("minLength", "a closer glued to an empty value passes"))
            return "filled_value"
        counts = self._counts(string, "it is counted up to the first '<', and roughly past the first line", report)
        if counts is None:
            return "value"
        low, high = counts
        one_line = rf'{_LINE}{_times(low, high)} "\n" "</parameter>\n"?'
        return self._rules.add("counted", one_line, f'{_LINE}{_times(0, high)} "<" value', *_several_lines(low, high))

    def quoted(self, string: String, report: Report) -> str:
        """A JSON string."""
        if string.max_length == 0:
            return literal('""')
        if rule := self._patterned(string, _QUOTE, report):
            return f"{_QUOTE} {rule}"
        if not (counts := self._counts(string, "it is counted up to the first escape", report)):
            return "json_string"
        low, high = counts
        escaped = rf'{_JSON_PLAIN}{_times(0, high and high - 1)} "\\" json_after_backslash'
        return self._rules.add("counted", f"{_QUOTE} {_JSON_PLAIN}{_times(low, high)} {_QUOTE}", f"{_QUOTE} {escaped}")

    def _counts(self, string: String, partly: str, report: Report) -> tuple[int, int | None] | None:
        """The bounds on a string's length that the mask will count."""
        low, high = string.min_length, string.max_length
        for keyword, bound in _lengths(string):
            if bound is None:
                continue
            if not self._counts_characters:
                report(Note(keyword, "this xgrammar takes seconds to compile a count; 0.2.9 does not"))
            else:
                report(Note(keyword, partly if bound <= MAX_COUNTED else f"it is above {MAX_COUNTED}"))
        low = low if low <= MAX_COUNTED else 0
        high = high if high is not None and high <= MAX_COUNTED else None
        usable = self._counts_characters and (low or high is not None) and (high is None or low <= high)
        return (low, high) if usable else None

    def _patterned(self, string: String, end: str, report: Report) -> str | None:
        if not string.patterns:
            return None
        if len(string.patterns) > 1:
            report(Note("pattern", "only the first of several is enforced"))
        pattern, reason = string.patterns[0], ""
        lengths = [Note(k, "with the pattern, it has too many states") for k, bound in _lengths(string) if bound]
        repeats = Note("pattern", f"a repeat's upper bound above {LONG_REPEAT} is not enforced")
        for arguments, notes in (
            ((string.min_length, string.max_length), []),
            ((0, None), lengths),
            ((0, None, False), [*lengths, repeats]),
        ):
            try:
                rule = self.matching(pattern, end, *arguments)
            except Unsupported as error:
                reason = str(error)
                continue
            for note in notes:
                report(note)
            return rule
        report(Note("pattern", reason))
        return None

    def matching(
        self, pattern: str, end: str, min_length: int = 0, max_length: int | None = None, long_repeats: bool = True
    ) -> str:
        """The strings in which `pattern` occurs, then `end`: a quote, a value's closer or a tag's end."""
        if pattern not in self._tried and len(self._tried) >= _MAX_PATTERNS:
            raise Unsupported(f"the tools have more than {_MAX_PATTERNS} patterns")
        self._tried.add(pattern)
        states = automaton(pattern, min_length, max_length, long_repeats)
        if (states, end) in self._written:
            return self._written[states, end]
        free = {n for n, state in enumerate(states) if state.accepts and state.moves == ((EVERYTHING, n),)}
        if end == _CLOSE and _takes_closer(states, free):
            raise Unsupported("it could take the closing tag for text")
        cost = sum(_cost(ranges) for n, state in enumerate(states) if n not in free for ranges, _ in state.moves)
        if cost > min(_PATTERN_COST, self._allowance):
            raise Unsupported("it would be slow to compile")
        self._allowance -= cost
        names = [self._rules.reserve("pattern") for _ in states]
        for number, state in enumerate(states):
            if number in free and end in (_CLOSE, _QUOTE):
                choices = ["value" if end == _CLOSE else "json_string_rest"]
            else:
                choices = [f"{one} {names[to]}" for ranges, to in state.moves for one in _spell(ranges, end)]
                choices += [end] * state.accepts
            # A state whose every character is barred from a tag still needs a rule.
            self._rules.define(names[number], choices or [names[number]])
        self._written[states, end] = names[0]
        return names[0]


def _lengths(string: String) -> list[tuple[str, int | None]]:
    return [("minLength", string.min_length or None), ("maxLength", string.max_length)]


def _times(low: int, high: int | None) -> str:
    return f"{{{low},{'' if high is None else high}}}"


def _several_lines(low: int, high: int | None) -> Iterator[str]:
    """A count cannot go on from one run to the next, so the first line's length is known only in steps."""
    longest = low if high is None else high - 1
    step = longest // _LINE_STEPS + 1
    for shortest in range(0, longest + 1, step):
        line = None if high is None and shortest + step > longest else min(shortest + step - 1, longest)
        left = None if high is None else high - shortest
        start = rf'{_LINE}{_times(shortest, line)} "\n" /[^<]/'
        needed = 1 if line is None else max(1, low - line)
        if low:
            yield rf'{start}{_times(needed, left)} "<" "/parameter>\n"'
            yield f'{start}{_times(0, left)} "<" @after_bracket {_CLOSE}'
        else:
            yield f'{start}{_times(0, left)} "<" after_bracket'


def _takes_closer(states: tuple[State, ...], free: set[int]) -> bool:
    def after(numbers: set[int], char: str) -> set[int]:
        return {to for n in numbers for ranges, to in states[n].moves if contains(ranges, char)}

    return bool(after(after(set(range(len(states))) - free, "\n"), "<"))


def _cost(ranges: Ranges) -> int:
    """About the milliseconds that a move takes to compile against 250,000 tokens."""
    wide = 60 if ranges[-1][1] > 0xFF else 0
    letters = sum(contains(ranges, char) for char in "aeimpst") * 3 // 2
    return 1 + wide + letters + 50 * contains(ranges, " ") // (1 if wide or letters else 10)


def _spell(ranges: Ranges, end: str) -> list[str]:
    """The ways to write one of the characters in a string that stops at `end`."""
    barred = JSON_ESCAPED if end == _QUOTE else () if end == _CLOSE else ranges_of(">\r\n")
    plain = subtract(ranges, barred)
    ways = [f"/{char_class(plain)}/"] if plain else []
    if end == _QUOTE:
        escaped = (chr(code) for low, high in subtract(ranges, plain) for code in range(low, high + 1))
        ways += [literal(json.dumps(char)[1:-1]) for char in escaped]
        if not subtract(((0x80, 0xFFFF),), ranges):
            ways.append(r'"\\u" /([1-9a-fA-F][0-9a-fA-F][0-9a-fA-F]|0[1-9a-fA-F][0-9a-fA-F]|00[89a-fA-F])[0-9a-fA-F]/')
    return ways
