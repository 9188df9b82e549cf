"""A custom tool's grammar, in Lark or as a regular expression, turned into a pattern for the whole string.

No text of the grammar reaches the engine. As a pattern it gets the same checks of safety and cost as any other.
"""

import ast
import re
import warnings
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from hermes_xml.grammar import limits
from hermes_xml.grammar.schema.regexes import Unsupported, with_wide_dots
from hermes_xml.grammar.schema.shapes import TextGrammar


def as_pattern(grammar: TextGrammar) -> str:
    pattern, reason = _pattern_or_reason(grammar)
    if pattern is None:
        raise Unsupported(reason)
    return pattern


@lru_cache(maxsize=64)
def _pattern_or_reason(grammar: TextGrammar) -> tuple[str | None, str]:
    if len(grammar.definition) > limits.MAX_DEFINITION_LENGTH:
        return None, f"it is longer than {limits.MAX_DEFINITION_LENGTH:,} characters"
    if grammar.syntax not in ("lark", "regex"):
        return None, "its syntax is neither lark nor regex"
    try:
        body = grammar.definition if grammar.syntax == "regex" else _LarkFile(grammar.definition).whole_text()
    except Unsupported as error:
        return None, str(error)
    except RecursionError:
        return None, "it nests too deep"
    return rf"\A(?:{with_wide_dots(body)})\Z", ""


@cache
def _lark_parser() -> Any:
    import lark

    return lark.Lark.open_from_package("lark", "lark.lark", ["grammars"], parser="lalr", maybe_placeholders=True)


@cache
def _common() -> "_LarkFile":
    return _LarkFile(files("lark").joinpath("grammars/common.lark").read_text(encoding="utf-8"))


class _LarkFile:
    """The definitions of one Lark grammar. Each is written out in full where it is used, so none may recurse."""

    def __init__(self, source: str) -> None:
        import lark

        self._definitions: dict[str, Any] = {}
        self._imported: dict[str, str] = {}
        self._ignored: list[Any] = []
        self._patterns: dict[str, str] = {}
        try:
            statements = _lark_parser().parse(source).children
        except lark.LarkError:
            raise Unsupported("it is not Lark that we can read") from None
        for statement in statements:
            self._read(statement.data, statement.children)

    def whole_text(self) -> str:
        return self._ignorable(()) + self._named("start", ())

    def _read(self, kind: str, parts: list[Any]) -> None:
        if kind in ("rule", "token"):
            self._definitions[parts[0].lstrip("?!")] = parts[-1]
        elif kind == "ignore":
            self._ignored.append(parts[0])
        elif kind in ("import", "multi_import"):
            self._read_import(*parts)
        else:
            raise Unsupported("it has a directive other than %import and %ignore")

    def _read_import(self, path: Any, names: Any) -> None:
        """`%import common.INT`, `%import common.INT -> COUNT` or `%import common (INT, WS)`. No file is opened."""
        match _names(path), _names(names):
            case ["common", name], []:
                self._imported[name] = name
            case ["common", name], [alias]:
                self._imported[alias] = name
            case ["common"], listed:
                self._imported |= {name: name for name in listed}
            case _:
                raise Unsupported("it imports from another grammar than common")

    def _named(self, name: str, within: tuple[str, ...]) -> str:
        """`within` are the definitions that are being written out."""
        if name in self._imported:
            return _common()._named(self._imported[name], ())
        if name in within:
            raise Unsupported("it is recursive")
        if name not in self._definitions:
            raise Unsupported(f"it does not define {name[:80]!r}")
        if name not in self._patterns:
            self._patterns[name] = self._pattern(self._definitions[name], (*within, name))
        return self._patterns[name]

    def _pattern(self, node: Any, within: tuple[str, ...]) -> str:
        def inner(child: Any) -> str:
            return self._pattern(child, within)

        match node.data, node.children:
            case "expansions", choices:
                pattern = f"(?:{'|'.join(map(inner, choices))})"
            case "expansion", items:
                pattern = "".join(map(inner, items))
            case ("alias", [child, _]) | ("value", [child]) | ("expr", [child, None, *_]):
                pattern = inner(child)
            case "maybe", [child]:
                pattern = f"(?:{inner(child)})?"
            case "expr", [child, *repeat]:
                pattern = f"(?:{inner(child)}){_quantifier(*filter(None, repeat))}"
            case "name", [name] if not _is_terminal(name):
                pattern = self._named(name, within)
            case _:
                pattern = self._terminal(node, within) + self._ignorable(within)
        if len(pattern) > limits.MAX_PATTERN_LENGTH:
            raise Unsupported("it is too long when written out")
        return pattern

    def _terminal(self, node: Any, within: tuple[str, ...]) -> str:
        match node.data, node.children:
            case "name", [name]:
                return self._named(name, within)
            case "literal", [token]:
                return _literal(token)
            case "literal_range", [low, high]:
                return f"[{_literal(low)}-{_literal(high)}]"
        raise Unsupported("it has a template")

    def _ignorable(self, within: tuple[str, ...]) -> str:
        """What `%ignore` lets stand between the terminals of a rule."""
        if not self._ignored or any(map(_is_terminal, within)):
            return ""
        choices = (self._pattern(node, ("%IGNORE",)) for node in self._ignored)
        return f"(?:{'|'.join(choices)})*"


def _names(node: Any) -> list[str]:
    if node is None:
        return []
    return [str(tree.children[0]) for tree in node.iter_subtrees_topdown() if tree.data == "name"]


def _is_terminal(name: str) -> bool:
    return name.isupper()


def _quantifier(*tokens: str) -> str:
    """From `+`, `~3` or `~2..5`."""
    return tokens[0] if tokens[0] in ("+", "*", "?") else f"{{{','.join(tokens)}}}"


def _literal(token: str) -> str:
    """From `"text"` or `/pattern/`, either with flags."""
    quoted, mark, flags = token.rpartition(token[0])
    pattern = quoted[1:] if mark == "/" else re.escape(_unquoted(quoted + mark))
    if flags or mark == "/":
        return f"(?{flags}:{pattern})"
    return pattern


def _unquoted(string: str) -> str:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Lark keeps an unknown escape, as Python does
            return str(ast.literal_eval(string))
    except (SyntaxError, ValueError):
        raise Unsupported("it has a string that we cannot read") from None
