"""Rules for "any name but these": an exact complement, or a declared name would slip its types.

The names form a trie that a word must leave. xgrammar compiles each state that reads text against the vocabulary, so
the trie's nodes read none: they share one rule for each character and one for each way out.
"""

import string
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from hermes_xml.grammar.format.markup import is_encodable
from hermes_xml.grammar.format.tags import NAME_END
from hermes_xml.grammar.rules.lark_text import (
    EMPTY,
    JSON_ESCAPED,
    QUOTE,
    Ranges,
    contains,
    invert,
    literal,
    one_of,
    ranges_of,
    run_of,
    subtract,
)
from hermes_xml.grammar.rules.rule_book import Rules

_USUAL = frozenset(string.ascii_letters + string.digits + "_-")
# Most tokens that a name could go on with begin so. A class that held these would copy them all for each way out.
_LOWER_CASE = frozenset(string.ascii_lowercase)

# What a class costs beyond its text, in the units of rule_book.py, as much of the vocabulary begins with it.
_COST_OF_CLASS = 40
_COST_OF_RUN = 500
_COST_OF_RUN_PAST_ASCII = 4_000

Trie = dict[str, "Trie"]
_WHOLE = ""


@dataclass(frozen=True)
class Alphabet:
    """The characters of a word, the text that ends it, and a rule for any rest of a word with that end."""

    characters: Ranges
    end: str
    rest: str | None = None
    escapes: tuple[str, ...] = ()
    may_be_empty: bool = False

    def spells(self, word: str) -> bool:
        return is_encodable(word) and not subtract(ranges_of(word), self.characters)


TOOL_NAMES = Alphabet(ranges_of([*_USUAL, *".:/@+$#"]), NAME_END)
TAG_KEYS = Alphabet(invert(ranges_of("<>\r\n")), NAME_END)
JSON_KEYS = Alphabet(
    invert(JSON_ESCAPED), QUOTE, rest="json_string_rest", escapes=(r'"\\" json_after_backslash',), may_be_empty=True
)


def other_word(rules: Rules, words: Iterable[str], alphabet: Alphabet) -> str:
    """A rule for any word of the alphabet that is not one of `words`, and its end."""
    words = list(filter(alphabet.spells, words))
    own = _USUAL.union(*words)
    unusual = _with_foreign_character(rules, ranges_of(own), alphabet)
    own_rest = rules.add("word", f"{run_of(ranges_of(own))} {literal(alphabet.end)}", extra_cost=_COST_OF_RUN)
    end = rules.shared("word_end", literal(alphabet.end))
    letters = {char: rules.shared("char", literal(char)) for char in sorted(_LOWER_CASE.union(*words))}

    @cache
    def leave(taken: frozenset[str]) -> str:
        """A character that no child of the node has, and any rest."""
        choices = [letters[char] for char in sorted(_LOWER_CASE - taken)]
        if others := ranges_of(own - _LOWER_CASE - taken):
            choices.append(rules.shared("other_char", one_of(others), extra_cost=_COST_OF_CLASS))
        return rules.add("exit", f"{rules.add('exit', *choices)} {own_rest}") if choices else EMPTY

    root = _trie(words if alphabet.may_be_empty else ["", *words])
    names: dict[int, str] = {}
    for node in reversed(_breadth_first(root)):
        choices = [f"{letters[char]} {names[id(child)]}" for char, child in node.items() if char != _WHOLE]
        if way_out := leave(frozenset(node) - {_WHOLE}):
            choices.append(way_out)
        if _WHOLE not in node:
            choices.append(end)
        names[id(node)] = rules.add("prefix", *choices)
    return rules.add("other", names[id(root)], *unusual)


def _with_foreign_character(rules: Rules, own: Ranges, alphabet: Alphabet) -> list[str]:
    """The words with a character that the trie lacks. They also let xgrammar accept most tokens without trying it."""
    rest = alphabet.rest or rules.add("word", f"{run_of(alphabet.characters)} {literal(alphabet.end)}")
    ways_out = list(alphabet.escapes)
    if foreign := subtract(alphabet.characters, own):
        ways_out.insert(0, f"{one_of(foreign)} {rest}")
    if not ways_out:
        return []
    cost = _COST_OF_RUN_PAST_ASCII if contains(alphabet.characters, "é") else _COST_OF_RUN
    return [rules.add("unusual", *(f"{run_of(own)} {way}" for way in ways_out), extra_cost=cost)]


def _trie(words: list[str]) -> Trie:
    root: Trie = {}
    for word in words:
        node = root
        for char in word:
            node = node.setdefault(char, {})
        node[_WHOLE] = {}
    return root


def _breadth_first(root: Trie) -> list[Trie]:
    nodes = [root]
    for node in nodes:
        nodes.extend(child for char, child in node.items() if char != _WHOLE)
    return nodes
