"""Rules for "any name but these": an exact complement, or a declared name would slip its types.

The names form a trie that a word must leave. xgrammar compiles each state that reads text against the vocabulary, so
the trie's nodes read none: they share one rule for each character and one for each way out.
"""

import string
from collections.abc import Iterable
from dataclasses import dataclass

from hermes_xml.grammar.format.markup import is_encodable
from hermes_xml.grammar.rules.lark_text import Ranges, Rules, char_class, invert, literal, ranges_of, subtract
from hermes_xml.grammar.rules.strings import JSON_ESCAPED

_USUAL = frozenset(string.ascii_letters + string.digits + "_-")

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


TOOL_NAMES = Alphabet(ranges_of([*_USUAL, *".:/@+$#"]), ">\n")
TAG_KEYS = Alphabet(invert(ranges_of("<>\r\n")), ">\n")
JSON_KEYS = Alphabet(invert(JSON_ESCAPED), '"', "json_string_rest", (r'"\\" json_after_backslash',), may_be_empty=True)


def other_word(rules: Rules, words: Iterable[str], alphabet: Alphabet) -> str:
    """A rule for any word of the alphabet that is not one of `words`, and its end."""
    end = literal(alphabet.end)
    words = [word for word in words if is_encodable(word) and not subtract(ranges_of(word), alphabet.characters)]
    own = _USUAL.union(*words)
    own_run = f"/{char_class(ranges_of(own))}*/"
    rest = alphabet.rest or rules.add("word", f"/{char_class(alphabet.characters)}*/ {end}")
    # This choice also lets xgrammar accept most tokens at once, without trying them on the trie.
    foreign = subtract(alphabet.characters, ranges_of(own))
    ways_out = [f"/{char_class(foreign)}/ {rest}"] * bool(foreign) + list(alphabet.escapes)
    unusual = [rules.add("unusual", *(f"{own_run} {way}" for way in ways_out))] if ways_out else []

    root: Trie = {} if alphabet.may_be_empty else {_WHOLE: {}}
    for word in words:
        node = root
        for char in word:
            node = node.setdefault(char, {})
        node[_WHOLE] = {}

    own_rest = rules.add("word", f"{own_run} {end}")
    shared_end = rules.shared("word_end", end)
    exits: dict[frozenset[str], list[str]] = {}
    letters = {char: rules.shared("char", literal(char)) for char in sorted(set().union(*words))}

    def leave(taken: frozenset[str]) -> list[str]:
        if taken not in exits:
            free = ranges_of(own - taken)
            exits[taken] = [f"{rules.shared('other_char', f'/{char_class(free)}/')} {own_rest}"] if free else []
        return exits[taken]

    nodes = [root]
    for node in nodes:
        nodes.extend(child for char, child in node.items() if char != _WHOLE)
    names: dict[int, str] = {}
    for node in reversed(nodes):
        onward = [f"{letters[char]} {names[id(child)]}" for char, child in node.items() if char != _WHOLE]
        stop = [] if _WHOLE in node else [shared_end]
        names[id(node)] = rules.add("prefix", *onward, *leave(frozenset(node) - {_WHOLE}), *stop)
    return rules.add("other", names[id(root)], *unusual)
