"""Recognise the format's tags, as written or drifted. Whether a tag is markup where it stands is for its reader."""

import re
from collections.abc import Container
from difflib import get_close_matches
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from hermes_xml.grammar.format.markup import MAX_NAME_LENGTH
from hermes_xml.parsing.cursor import Cursor, Reads

MAX_TAG = MAX_NAME_LENGTH + 32
_TAG_END = re.compile(r"[>\n]")


class Kind(Enum):
    CALL = auto()
    FUNCTION = auto()
    PARAMETER = auto()
    CHILD = auto()
    """Any other element, such as <harbour> or <parameters>."""


class Tag(NamedTuple):
    kind: Kind
    closes: bool
    length: int
    name: str = ""
    """The tool or key that an opener names; the element of a closer or a child."""
    written: str | None = None
    """What stands between `=` and `>` in an opener of the strict form."""
    exact: bool = False

    def opens(self, kind: Kind) -> bool:
        return self.kind is kind and not self.closes

    def ends(self, kind: Kind) -> bool:
        return self.kind is kind and self.closes

    @property
    def wraps_arguments(self) -> bool:
        return self.name in ("parameters", "arguments", "params", "args") and (self.closes or self.kind is Kind.CHILD)

    @property
    def wraps_call(self) -> bool:
        return self.opens(Kind.CALL) or (self.opens(Kind.CHILD) and _WORDS.get(self.name) is Kind.CALL)

    def name_among(self, declared: Container[str]) -> str:
        """A declared name is taken as written, whatever quotes or spaces it holds."""
        return self.written if self.written is not None and self.written in declared else self.name


_WORDS = {
    **dict.fromkeys(("tool_call", "toolcall", "tool-call", "tool_calls", "function_call", "function_calls"), Kind.CALL),
    **dict.fromkeys(("function", "func", "invoke"), Kind.FUNCTION),
    **dict.fromkeys(("parameter", "param", "argument", "arg"), Kind.PARAMETER),
}
_EXACT = {
    "<tool_call>": Tag(Kind.CALL, False, 11, exact=True),
    "</tool_call>": Tag(Kind.CALL, True, 12, "tool_call", exact=True),
    "</function>": Tag(Kind.FUNCTION, True, 11, "function", exact=True),
    "</>": Tag(Kind.PARAMETER, True, 3),
    "</parameter>": Tag(Kind.PARAMETER, True, 12, "parameter", exact=True),
}
_STRICT_OPENER = re.compile(r"<(function|parameter)=([^>\r\n]+)>")
_OPENER = re.compile(
    r"(?:<{1,2} ?(function|parameter|invoke|param|argument)(?!_calls?>)[ \t=:<_(\[]|(function|parameter)=)"
    r"([^>\r\n]*)(>|(?=\r?\n))",
    re.IGNORECASE | re.ASCII,
)
_CLOSER = re.compile(
    r"(?:<{1,2} ?[/\\]{1,2} ?|/(?=[pft][a-z_]+>))([^\s<>/=]+)(?:[ =][^<>\r\n]*|<[^\s<>/=]+(?=>))?/?(>|(?=[<\r\n])|$)"
)
_MISSPELT_OPENER = re.compile(r"""<([A-Za-z]+)=([^\s<>="'`]+)>""")
_CHILD = re.compile(r"<([^\s<>/=!?]+) ?(/?)>")
_NAME_ATTRIBUTE = re.compile(r"""(?:name|key) ?= ?(?:"([^"]*)"|'([^']*)'|([^\s"']+))(?: +(?:type|string)=\S+)*""")
_PLAIN_NAME = re.compile(r"""[^\s<>="'`]+""")


def read_tag(cursor: Cursor, tool: str | None = None) -> Reads[Tag | None]:
    """Read the tag that comes next, if one does. A closer named after `tool` closes its function."""
    if (yield from cursor.peek()) not in ("<", "/", "f", "p"):
        return None
    head = yield from cursor.ahead_to(_TAG_END, MAX_TAG)
    tag = _EXACT.get(head) or _classify(head)
    # A closer with no bracket at the very end of cut text may be the start of another.
    if tag is None or (tag.length == len(head) and not head.endswith(">") and (cursor.cut or len(head) == MAX_TAG)):
        return None
    cursor.index += tag.length
    return tag._replace(kind=Kind.FUNCTION) if tag.ends(Kind.CHILD) and tag.name == tool else tag


def peek_tag(cursor: Cursor) -> Reads[Tag | None]:
    tag = yield from read_tag(cursor)
    cursor.index -= tag.length if tag else 0
    return tag


def ends_in_tag(cursor: Cursor) -> Reads[bool]:
    """Whether the text ends here, or in a tag that was begun here."""
    if (first := (yield from cursor.peek())) != "<":
        return not first
    head = yield from cursor.ahead_to(_TAG_END, MAX_TAG)
    return len(head) < MAX_TAG and not head.endswith((">", "\n"))


def _classify(head: str) -> Tag | None:
    if match := _STRICT_OPENER.match(head):
        name = _clean(match[2]) or match[2]
        return Tag(_WORDS[match[1]], False, match.end(), name, match[2], exact=True)
    if (match := _OPENER.match(head)) and (cleaned := _clean(match[3])):
        return Tag(_WORDS[(match[1] or match[2]).lower()], False, match.end(), cleaned)
    if (match := _MISSPELT_OPENER.match(head)) and (kind := _kind_of(match[1])) in (Kind.FUNCTION, Kind.PARAMETER):
        return Tag(kind, False, match.end(), match[2])
    if match := _CLOSER.match(head):
        return Tag(_kind_of(match[1]), True, match.end(), match[1])
    if match := _CHILD.match(head):
        if match[2]:  # <parameter/>
            return Tag(_WORDS[match[1]], True, match.end(), match[1]) if match[1] in _WORDS else None
        return Tag(Kind.CHILD, False, match.end(), match[1])
    if head.rstrip() == "<tool_call" and head.endswith("\n"):
        return Tag(Kind.CALL, False, len("<tool_call"))
    return None


def _clean(text: str) -> str | None:
    """The name in an opener, without the quotes, brackets and attribute that drift puts round it."""
    text = text.lstrip(" \t=:<").removesuffix("/").strip()
    if match := _NAME_ATTRIBUTE.fullmatch(text):
        return match[1] or match[2] or match[3]
    text = text.strip("\"'`()[]").strip()
    return text if _PLAIN_NAME.fullmatch(text) else None


@lru_cache(maxsize=1024)
def _kind_of(element: str) -> Kind:
    word = element.lower()
    if word.startswith("parameter_"):
        return Kind.PARAMETER
    near = [word] if word in _WORDS else get_close_matches(word, ("tool_call", "function", "parameter"), 1, 0.82)
    return _WORDS[near[0]] if near else Kind.CHILD
