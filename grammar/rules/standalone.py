"""Respell xgrammar's Lark for lark's Earley parser with the lexer `dynamic_complete`."""

import re
from collections.abc import Iterable, Mapping

from hermes_xml.grammar.rules.lark_text import TEXT

_COUNT = r"\{(?P<low>\d+)(?P<comma>,?)(?P<high>\d*)\}"
_ITEM = re.compile(rf"(?P<item>{TEXT.pattern}|@?\w+)(?:{_COUNT})?")
_PART_OF_EXPRESSION = re.compile(rf"(?P<item>\[(?:\\.|[^\]\\])*\]|\\u....|\\.|\(\?:|.)(?:{_COUNT})?")
_OPERATORS = {"(?:": " (", "(": " (", ")": ")", "|": " |", "?": "?", "*": "*", "+": "+"}
_JSON_ESCAPE = r"""\\["\\\/bfnrt]|\\[u][0-9a-fA-F]{4}"""


def for_lark(rules: Mapping[str, str]) -> dict[str, str]:
    """lark has no `@name`, no `{1,3}` and no terminal that can be empty. Named terminals need no change."""
    return {name: body if name.isupper() else _body(body) for name, body in rules.items()}


def free_text_rules(name: str, excludes: tuple[str, ...]) -> dict[str, str]:
    """Rules for any text that holds none of `excludes`. It may end in the start of one that the next rule completes."""
    run = rf"(?:(?!{_any_of(excludes)})[\s\S])+"
    starts = _any_of(filter(None, (_longest_start(text, excludes) for text in excludes)))
    return {f"at_{name}": f"AT_{name.upper()}?", f"AT_{name.upper()}": f"/{run}(?:{starts})?|{starts}/"}


def json_string_rules(name: str, excludes: tuple[str, ...]) -> dict[str, str]:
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
