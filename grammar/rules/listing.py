"""A request's grammar for a person to read: its own rules first, in groups with comments, and none that is unused.

The server compiles the bare rules. A request's text enters a comment only as ASCII JSON, so it cannot end one.
"""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hermes_xml.grammar.format.lark_files import source
from hermes_xml.grammar.format.markup import SPECIAL_TOKEN_PREFIXES
from hermes_xml.grammar.format.turn import Turn
from hermes_xml.grammar.rules.free_text import JSON_STRING, free_texts
from hermes_xml.grammar.rules.lark_text import TEXT
from hermes_xml.grammar.rules.request import RequestRules, request_rules
from hermes_xml.grammar.rules.schema_location import Relaxed
from hermes_xml.grammar.schema.toolset import Toolset

_SYMBOL = re.compile(r"@?[A-Za-z_]\w*")
_WIDTH = 120

_FOR_XGRAMMAR = """One request's grammar, in xgrammar's dialect of Lark. The last group says what each @name is.
`hermes-xml grammar --standalone` prints it for lark."""
_FOR_LARK = """One request's grammar. Load it with lark.Lark(text, lexer="dynamic_complete").
Each at_name is what xgrammar is given as @name; the last group defines them."""
_FUNCTIONS = """The tools: a choice for each, from its name to its last parameter.
Below, a keys_N rule is what may follow one set of keys, which is how they can come in any order. A rule that several
tools use stands under the first. A rule that only names another makes xgrammar compile that one once."""
_UNDECLARED = """Any other tool, with any parameters. Its name must leave the trie of the names above: a prefix_N is a
node, and an exit_N a way out."""
_TURN = "The turn, from `start`: its reasoning, its prose, and how many calls it may make."
_GIVEN_UP = "The starts of a call that the reasoning may give up inside a string."
_FORMAT = "The format, which every request shares. The .lark files give each rule's reason."
_JSON = "JSON, for every value but a raw string. From json.lark."

# For the respelling of xgrammar's Lark, which lark's Earley parser reads with the lexer `dynamic_complete`.
_COUNT = r"\{(?P<low>\d+)(?P<comma>,?)(?P<high>\d*)\}"
_ITEM = re.compile(rf"(?P<item>{TEXT.pattern}|@?\w+)(?:{_COUNT})?")
_PART_OF_EXPRESSION = re.compile(rf"(?P<item>\[(?:\\.|[^\]\\])*\]|\\u....|\\.|\(\?:|.)(?:{_COUNT})?")
_OPERATORS = {"(?:": " (", "(": " (", ")": ")", "|": " |", "?": "?", "*": "*", "+": "+"}
_JSON_ESCAPE = r"""\\["\\\/bfnrt]|\\[u][0-9a-fA-F]{4}"""


@dataclass(frozen=True)
class RequestGrammar:
    """Lark in xgrammar's dialect. `logits` supplies the free-text rules that it names with `@`."""

    lark: str
    relaxed: tuple[Relaxed, ...]


class _Group(NamedTuple):
    comment: str
    rules: dict[str, str]


def specialise(toolset: Toolset, turn: Turn) -> RequestGrammar:
    """The grammar of a whole turn, reasoning included."""
    rules = request_rules(toolset, turn)
    used = _reached(["start"], rules.bodies)
    named = (_Group(group.comment, {}) for group in _named_groups(turn, used))
    return RequestGrammar(_text([_Group(_FOR_XGRAMMAR, {}), *_groups(rules, used), *named]), rules.functions.relaxed)


def standalone_grammar(toolset: Toolset, turn: Turn) -> RequestGrammar:
    """The same language as the mask's, in Lark that lark loads."""
    rules = request_rules(toolset, turn)
    used = _reached(["start"], rules.bodies)
    groups = (_Group(comment, _for_lark(bodies)) for comment, bodies in _groups(rules, used))
    return RequestGrammar(_text([_Group(_FOR_LARK, {}), *groups, *_named_groups(turn, used)]), rules.functions.relaxed)


def _groups(rules: RequestRules, used: Mapping[str, None]) -> list[_Group]:
    unlisted = dict(rules.functions.rules)

    def take(names: Iterable[str]) -> dict[str, str]:
        return {name: unlisted.pop(name) for name in names if name in unlisted}

    def in_use(bodies: Mapping[str, str]) -> dict[str, str]:
        return {name: body for name, body in bodies.items() if name in used}

    groups = [_Group(_FUNCTIONS, take(["function"]))]
    for tool, choice in rules.functions.choices.items():
        comment = _UNDECLARED if tool is None else f"The tool {json.dumps(tool)}."
        groups.append(_Group(comment, take(_reached(_symbols(choice), unlisted))))
    groups += [
        _Group(_TURN, in_use(rules.turn)),
        _Group(_GIVEN_UP, take(used)),
        _Group(_FORMAT, in_use(rules.format)),
        _Group(_JSON, in_use(rules.json)),
    ]
    return [group for group in groups if group.rules]


def _named_groups(turn: Turn, used: Mapping[str, None]) -> Iterator[_Group]:
    """What each `@name` in use is, with the rules that state it for lark."""
    for name, text in free_texts(SPECIAL_TOKEN_PREFIXES, turn.reasoning != "closed", turn.markup_only).items():
        if f"@{name}" in used:
            comment = f"@{name} is {text.meaning}. It is any text that holds none of {_quoted(text.excludes)}."
            yield _Group(_wrapped(comment), _free_text_rules(name, text.excludes))
    if f"@{JSON_STRING}" in used:
        comment = f"@{JSON_STRING} is the rest of a JSON string, with its closing quote. It holds none of "
        rules = _json_string_rules(JSON_STRING, SPECIAL_TOKEN_PREFIXES)
        yield _Group(_wrapped(f"{comment}{_quoted(SPECIAL_TOKEN_PREFIXES)}."), rules)


def _reached(roots: list[str], bodies: Mapping[str, str]) -> dict[str, None]:
    """The symbols that the roots lead to through these rules, each after a rule that names it."""
    reached: dict[str, None] = {}
    waiting = roots[::-1]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached[name] = None
            waiting += reversed(_symbols(bodies.get(name, "")))
    return reached


def _symbols(body: str) -> list[str]:
    return _SYMBOL.findall(TEXT.sub(" ", body))


def _quoted(texts: Iterable[str]) -> str:
    return ", ".join(json.dumps(text).replace(" ", "\xa0") for text in texts)  # so that no line breaks inside one


def _wrapped(comment: str) -> str:
    return textwrap.fill(comment, _WIDTH - len("// "), break_on_hyphens=False).replace("\xa0", " ")


def _text(groups: Iterable[_Group]) -> str:
    return "\n".join(textwrap.indent(comment, "// ") + "\n" + source(rules) for comment, rules in groups)


def _for_lark(rules: Mapping[str, str]) -> dict[str, str]:
    """lark has no `@name`, no `{1,3}` and no terminal that can be empty. Named terminals need no change."""
    return {name: body if name.isupper() else _body(body) for name, body in rules.items()}


def _free_text_rules(name: str, excludes: tuple[str, ...]) -> dict[str, str]:
    """Rules for any text that holds none of `excludes`. It may end in the start of one that the next rule completes."""
    run = rf"(?:(?!{_any_of(excludes)})[\s\S])+"
    starts = _any_of(filter(None, (_longest_start(text, excludes) for text in excludes)))
    return {f"at_{name}": f"AT_{name.upper()}?", f"AT_{name.upper()}": f"/{run}(?:{starts})?|{starts}/"}


def _json_string_rules(name: str, excludes: tuple[str, ...]) -> dict[str, str]:
    """Rules for the rest of a JSON string. As in the mask, a NUL passes."""
    plain = rf'(?!{_any_of(excludes)})[^"\\\x01-\x1f]'
    return {f"at_{name}": f'/(?:{plain}|{_JSON_ESCAPE})*"/'}


def _body(body: str) -> str:
    return _ITEM.sub(lambda found: _repeated(_item(found["item"]), found), body).strip()


def _item(item: str) -> str:
    if item == '""':
        return ""
    if item.startswith("@"):
        return f"at_{item[1:]}"
    if item.startswith('"'):  # of JSON's escapes, lark lacks this one
        return re.sub(r"\\.", lambda found: r"\x08" if found[0] == r"\b" else found[0], item)
    if item.startswith("/") and _needs_rules(item[1:-1]):
        return f"({_PART_OF_EXPRESSION.sub(_part_of_expression, item[1:-1]).strip()})"
    return item


def _needs_rules(expression: str) -> bool:
    """lark refuses an expression that can be empty, and of `1|12` it would find only the first choice."""
    has_choices = any(found["item"] == "|" for found in _PART_OF_EXPRESSION.finditer(expression))
    return has_choices or re.fullmatch(expression, "") is not None


def _part_of_expression(found: re.Match[str]) -> str:
    return _repeated(_OPERATORS.get(found["item"], f" /{found['item']}/"), found)


def _repeated(item: str, found: re.Match[str]) -> str:
    low, comma, high = found["low"], found["comma"], found["high"]
    if low is None:
        return item
    if not comma:
        return f"{item}~{low}"
    if high:
        return f"{item}~{low}..{high}"
    return f"{item}*" if low == "0" else f"{item}~{low} {item}*"


def _longest_start(text: str, excludes: tuple[str, ...]) -> str:
    while any(exclude in text for exclude in excludes):
        text = text[:-1]
    return text


def _any_of(texts: Iterable[str]) -> str:
    """The texts as the choices of a regular expression, the longest first."""
    longest_first = sorted(dict.fromkeys(texts), key=len, reverse=True)
    return "|".join(re.escape(text).replace("\\\n", r"\n").replace("/", r"\/") for text in longest_first)
