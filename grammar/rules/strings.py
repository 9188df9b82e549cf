"""Rules for strings with a length, a pattern or a format: raw ones between tags, and quoted ones in JSON.

xgrammar is slow where a rule may end in the middle of most tokens, so each rule takes the string's end too.
"""

from collections.abc import Iterator
from contextlib import suppress

from hermes_xml.grammar import limits
from hermes_xml.grammar.format.tags import PARAMETER, VALUE_END
from hermes_xml.grammar.rules.lark_text import JSON_ESCAPED, QUOTE, invert, literal, one_of, times
from hermes_xml.grammar.rules.patterns import Patterns
from hermes_xml.grammar.rules.rule_book import Rules
from hermes_xml.grammar.rules.schema_location import SchemaLocation
from hermes_xml.grammar.schema.keywords import FORMAT_PATTERNS, GRAMMAR_KEYWORD, WITH_SECONDS
from hermes_xml.grammar.schema.regexes import Unsupported
from hermes_xml.grammar.schema.shapes import String

_LINE_STEPS = 12
_PREFERRED_KEYWORDS = (("pattern", "format"), ("pattern",), ("format",))
_BESIDE_GRAMMAR = "the string's grammar is enforced in its place"

_JSON_PLAIN = one_of(invert(JSON_ESCAPED))
_LINE = r"/[^<\n]/"
_QUOTE = literal(QUOTE)
_CLOSER = literal(f"{PARAMETER.close}\n")
_CLOSER_AFTER_BRACKET = literal(f"{PARAMETER.close}\n".removeprefix("<"))


class Strings:
    """Writes the strings of one request. `counts_characters` says whether the engine can count a length cheaply."""

    def __init__(self, rules: Rules, patterns: Patterns, counts_characters: bool) -> None:
        self._rules = rules
        self._patterns = patterns
        self._counts_characters = counts_characters

    def raw(self, string: String, location: SchemaLocation) -> str:
        """A parameter's value and its closer."""
        if not location.enforces_bounds:
            return "value"
        if string.max_length == 0:
            return "value_close"
        if rule := self._by_grammar(string, VALUE_END, location) or self._patterned(string, VALUE_END, location):
            return rule
        if string.min_length == 1 and string.max_length is None:
            location.report("minLength", "a closer glued to an empty value passes")
            return "filled_value"
        counts = self._counts(string, "it is counted up to the first '<', and roughly past the first line", location)
        if counts is None:
            return "value"
        low, high = counts
        one_line = rf'{_LINE}{times(low, high)} "\n" {_CLOSER}?'
        with_bracket = f'{_LINE}{times(0, high)} "<" value'
        return self._rules.add("counted", one_line, with_bracket, *_several_lines(low, high))

    def quoted(self, string: String, location: SchemaLocation) -> str:
        """A JSON string."""
        if not location.enforces_bounds:
            return "json_string"
        if string.max_length == 0:
            return literal('""')
        if rule := self._by_grammar(string, QUOTE, location) or self._patterned(string, QUOTE, location):
            return f"{_QUOTE} {rule}"
        counts = self._counts(string, "it is counted up to the first escape", location)
        if counts is None:
            return "json_string"
        low, high = counts
        before_escape = None if high is None else high - 1
        plain = f"{_QUOTE} {_JSON_PLAIN}{times(low, high)} {_QUOTE}"
        escaped = rf'{_QUOTE} {_JSON_PLAIN}{times(0, before_escape)} "\\" json_after_backslash'
        return self._rules.add("counted", plain, escaped)

    def _counts(self, string: String, partly: str, location: SchemaLocation) -> tuple[int, int | None] | None:
        """The bounds on a string's length that the mask will count."""
        for keyword, bound in _lengths(string).items():
            if not self._counts_characters:
                location.report(keyword, "this xgrammar takes seconds to compile a count; 0.2.9 does not")
            elif bound > limits.MAX_COUNTED:
                location.report(keyword, f"it is above {limits.MAX_COUNTED}")
            else:
                location.report(keyword, partly)
        countable = {keyword: bound for keyword, bound in _lengths(string).items() if bound <= limits.MAX_COUNTED}
        low, high = countable.get("minLength", 0), countable.get("maxLength")
        contradictory = high is not None and low > high
        if not self._counts_characters or not countable or contradictory:
            return None
        return low, high

    def _by_grammar(self, string: String, end: str, location: SchemaLocation) -> str | None:
        if string.grammar is None:
            return None
        try:
            rule = self._patterns.fitting(string.grammar, end)
        except Unsupported as error:
            location.report(GRAMMAR_KEYWORD, str(error))
            return None
        for keyword in _lengths(string):
            location.report(keyword, _BESIDE_GRAMMAR)
        if string.patterns:
            location.report("pattern", _BESIDE_GRAMMAR)
        if string.format:
            location.report("format", _BESIDE_GRAMMAR)
        return rule

    def _patterned(self, string: String, end: str, location: SchemaLocation) -> str | None:
        """The rule for the string's pattern and format together, or else for the one that is affordable."""
        wanted = _patterns_by_keyword(string, location)
        rule = None
        failures: dict[str, str] = {}
        for keywords in filter(set(wanted).issuperset, _PREFERRED_KEYWORDS):
            try:
                rule = self._matching(tuple(wanted[keyword] for keyword in keywords), string, end, location)
            except Unsupported as error:
                failures |= dict.fromkeys(keywords, str(error))
            else:
                failures = {keyword: reason for keyword, reason in failures.items() if keyword not in keywords}
                break
        for keyword, reason in failures.items():
            location.report(keyword, reason)
        return rule

    def _matching(self, patterns: tuple[str, ...], string: String, end: str, location: SchemaLocation) -> str:
        """The rule for the patterns, with as much of the string's lengths and of their repeats as is affordable."""
        with suppress(Unsupported):
            return self._patterns.matching(patterns, end, string.min_length, string.max_length)
        try:
            rule = self._patterns.matching(patterns, end)
        except Unsupported:
            rule = self._patterns.matching(patterns, end, size=limits.PatternSize(long_repeats=False))
            location.report("pattern", f"a repeat's upper bound above {limits.LONG_REPEAT} is not enforced")
        for keyword in _lengths(string):
            location.report(keyword, "with the pattern or format, it has too many states")
        return rule


def _patterns_by_keyword(string: String, location: SchemaLocation) -> dict[str, str]:
    """What `pattern` and `format` ask of the string, each as a pattern."""
    patterns = {"pattern": string.patterns[0]} if string.patterns else {}
    if len(string.patterns) > 1:
        location.report("pattern", "only the first of several is enforced")
    if string.format in FORMAT_PATTERNS:
        patterns["format"] = FORMAT_PATTERNS[string.format]
    if string.format in WITH_SECONDS:
        location.report("format", "a leap second may stand in any minute")
    return patterns


def _lengths(string: String) -> dict[str, int]:
    lengths = {"minLength": string.min_length, "maxLength": string.max_length}
    return {keyword: bound for keyword, bound in lengths.items() if bound}


def _several_lines(low: int, high: int | None) -> Iterator[str]:
    """A count cannot go on from one run to the next, so the first line's length is known only in steps."""
    last_counted = low if high is None else high - 1
    step = last_counted // _LINE_STEPS + 1
    for shortest in range(0, last_counted + 1, step):
        longest: int | None = min(shortest + step - 1, last_counted)
        if high is None and longest == last_counted:
            longest = None
        left = None if high is None else high - shortest
        start = rf'{_LINE}{times(shortest, longest)} "\n" /[^<]/'
        if low:
            needed = 1 if longest is None else max(1, low - longest)
            yield f'{start}{times(needed, left)} "<" {_CLOSER_AFTER_BRACKET}'
            yield f'{start}{times(0, left)} "<" @after_bracket {literal(VALUE_END)}'
        else:
            yield f'{start}{times(0, left)} "<" after_bracket'
