"""Our .lark files: as rules by name, and as the strict reference parser, which is for tests and diagnosis."""

import re
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

from hermes_xml.grammar.format.markup import PROSE_EXCLUDES, VALUE_EXCLUDES

if TYPE_CHECKING:
    import lark

_DEFINITION = re.compile(r"^(\w+): (.*(?:\n +\| .*)*)$", re.MULTILINE)


@cache
def load(*file_names: str) -> dict[str, str]:
    """The rules of our .lark files. A later file replaces rules of the same name."""
    texts = (files("hermes_xml.grammar").joinpath(name).read_text(encoding="utf-8") for name in file_names)
    return dict(rule for text in texts for rule in _DEFINITION.findall(text))


def source(rules: dict[str, str]) -> str:
    return "".join(f"{name}: {body}\n" for name, body in rules.items())


class StrictCall(NamedTuple):
    name: str
    parameters: list[tuple[str, str]]
    """Each key, with its value as it was written."""


class FormatError(ValueError):
    """The text departs from the strict format. `offset` counts from 0; `line` and `column` from 1."""

    def __init__(self, text: str, offset: int, expected: str) -> None:
        self.offset = offset
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - text.rfind("\n", 0, offset)
        self.expected = expected
        super().__init__(f"line {self.line}, column {self.column}: expected {expected}")


def parse_strict(text: str) -> list[StrictCall]:
    """The calls of a text that keeps to the format exactly. It knows neither tools nor code fences."""
    import lark

    try:
        tree = _parser().parse(text)
    except lark.UnexpectedInput as error:
        at_end = isinstance(error, lark.UnexpectedEOF)
        names = getattr(error, "expected" if at_end else "allowed", None) or ()
        expected = " or ".join(sorted({_describe(name) for name in names})) or "the end of the text"
        raise FormatError(text, len(text) if at_end else error.pos_in_stream or 0, expected) from None
    functions = tree.find_data("function")
    return [StrictCall(str(node.children[0]), [_parameter(p) for p in node.children[1:]]) for node in functions]


def _parameter(node: Any) -> tuple[str, str]:
    texts = {token.type: str(token) for token in node.scan_values(lambda _: True)}
    return texts["KEY"], texts.get("VALUE_TEXT", "")


def _describe(terminal: str) -> str:
    pattern = _parser().get_terminal(terminal).pattern
    return repr(pattern.value) if pattern.type == "str" else terminal.lower().replace("_", " ")


def _until(*stops: str) -> str:
    return "/((?!" + "|".join(stops).replace("/", r"\/") + r")[\s\S])+/"


@cache
def _parser() -> "lark.Lark":
    import lark

    def spell(excludes: tuple[str, ...]) -> list[str]:
        return [re.escape(text).replace("\\\n", r"\n") for text in excludes]

    rules = load("hermes_xml.lark")
    mentions = (rules[name].strip("/").replace(r"\/", "/") for name in rules["mention"].split(" | "))
    free_text = {"FREE_TEXT": _until(*spell(PROSE_EXCLUDES), *mentions), "VALUE_TEXT": _until(*spell(VALUE_EXCLUDES))}
    return lark.Lark(source(rules | free_text), parser="earley", lexer="dynamic")
