"""Recognise the format's tags, as written or drifted. Whether a tag is markup where it stands is for its reader."""

import re
from collections.abc import Callable, Container
from difflib import get_close_matches
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from hermes_xml.grammar.format.markup import MAX_NAME_LENGTH
from hermes_xml.grammar.format.tags import ARGUMENTS, CALL, FUNCTION, PARAMETER
from hermes_xml.parsing.cursor import WHITE_SPACE, Cursor, Reads

MAX_TAG = MAX_NAME_LENGTH + 32
_TAG_END = re.compile(r"[>\n]")
# A tag may have lost its bracket.
_FIRST_CHARACTERS = ("<", "/", FUNCTION.name[0], PARAMETER.name[0])
_LIKENESS = 0.82
_MAX_STUBS = 4
_STUBS = frozenset(
    {"</", "<>", "<=", "<=>", PARAMETER.opener(""), *(PARAMETER.open[: n + 1] for n in range(len(PARAMETER.open)))}
)


class Kind(Enum):
    CALL = auto()
    FUNCTION = auto()
    PARAMETER = auto()
    CHILD = auto()
    """Any other element, such as <harbour> or <parameters>."""


_ELEMENTS = {Kind.CALL: CALL, Kind.FUNCTION: FUNCTION, Kind.PARAMETER: PARAMETER}
_WORDS = {word: kind for kind, element in _ELEMENTS.items() for word in element.spellings}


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
    def ends_call(self) -> bool:
        return self.ends(Kind.FUNCTION) or self.ends(Kind.CALL)

    @property
    def wraps_arguments(self) -> bool:
        return self.name in ARGUMENTS.spellings and (self.closes or self.kind is Kind.CHILD)

    @property
    def wraps_call(self) -> bool:
        return self.opens(Kind.CALL) or (self.opens(Kind.CHILD) and self.name in CALL.spellings)

    @property
    def is_keyless(self) -> bool:
        """A parameter's opener in which no key can be read: `<parameter=`, `<parameter>`."""
        if self.opens(Kind.CHILD):
            return self.name in PARAMETER.spellings
        return self.opens(Kind.PARAMETER) and not self.name

    def name_among(self, declared: Container[str]) -> str:
        """A declared name is taken as written, whatever quotes or spaces it holds."""
        return self.written if self.written is not None and self.written in declared else self.name

    def names_one_of(self, declared: Container[str]) -> bool:
        return self.name_among(declared) in declared


def peek_tag(cursor: Cursor, tool: str | None = None) -> Reads[Tag | None]:
    """The tag that comes next, if one does. A closer named after `tool` closes its function."""
    if (yield from cursor.peek()) not in _FIRST_CHARACTERS:
        return None
    head = yield from cursor.ahead_to(_TAG_END, MAX_TAG)
    tag = classify(head)
    if tag is None:
        return None
    # A tag with no bracket at the very end of cut text may be the start of another.
    may_go_on = not head.endswith((">", "\n")) and (cursor.cut or len(head) == MAX_TAG)
    if may_go_on and tag.length == len(head):
        return None
    return tag._replace(kind=Kind.FUNCTION) if tag.ends(Kind.CHILD) and tag.name == tool else tag


def read_tag(cursor: Cursor, tool: str | None = None) -> Reads[Tag | None]:
    if tag := (yield from peek_tag(cursor, tool)):
        cursor.advance(tag.length)
    return tag


def take_stub(cursor: Cursor) -> Reads[bool]:
    """Read starts of tags that hold nothing, such as a lone `<`, if one of the format's tags follows them."""
    start = cursor.offset
    for _ in range(_MAX_STUBS):
        if (yield from cursor.peek()) != "<":
            break
        stub = (yield from cursor.ahead_to(_TAG_END, MAX_TAG)).rstrip()
        if stub not in _STUBS:
            break
        cursor.advance(len(stub))
        end = cursor.offset
        yield from cursor.skip(WHITE_SPACE)
        if (tag := (yield from peek_tag(cursor))) and tag.kind is not Kind.CHILD:
            cursor.seek(end)
            return True
    cursor.seek(start)
    return False


def ends_in_tag(cursor: Cursor) -> Reads[bool]:
    """Whether the text ends here, or in a tag that was begun here."""
    if (first := (yield from cursor.peek())) != "<":
        return not first
    head = yield from cursor.ahead_to(_TAG_END, MAX_TAG)
    return len(head) < MAX_TAG and not head.endswith((">", "\n"))


def classify(head: str) -> Tag | None:
    """The tag at the start of `head`, by the first spelling that reads it."""
    if head in _WHOLE_TAGS:
        return _WHOLE_TAGS[head]
    for pattern, read in _SPELLINGS:
        if (match := pattern.match(head)) and (tag := read(match)):
            return tag
    return None


def _strict_opener(match: re.Match[str]) -> Tag:
    word, written = match.groups()
    return Tag(_WORDS[word], False, match.end(), _clean(written) or written, written, exact=True)


def _garbled_opener(match: re.Match[str]) -> Tag | None:
    name = _clean(match["name"])
    word = match["word"] or match["unbracketed"]
    return Tag(_WORDS[word.lower()], False, match.end(), name) if name else None


def _misspelt_opener(match: re.Match[str]) -> Tag | None:
    kind = _kind_of(match[1])
    return Tag(kind, False, match.end(), match[2]) if kind in (Kind.FUNCTION, Kind.PARAMETER) else None


def _wordless_opener(match: re.Match[str]) -> Tag | None:
    name = _clean(match[1])
    return Tag(Kind.PARAMETER, False, match.end(), name) if name else None


def _closer(match: re.Match[str]) -> Tag:
    return Tag(_kind_of(match[1]), True, match.end(), match[1])


def _self_closed(match: re.Match[str]) -> Tag | None:
    return Tag(_WORDS[match[1]], True, match.end(), match[1]) if match[1] in _WORDS else None


def _child(match: re.Match[str]) -> Tag:
    return Tag(Kind.CHILD, False, match.end(), match[1])


def _unbracketed_wrapper(_: re.Match[str]) -> Tag:
    return Tag(Kind.CALL, False, len(CALL.stem))


def _keyless_opener(match: re.Match[str]) -> Tag:
    return Tag(Kind.PARAMETER, False, match.end(), exact=match[0].startswith(PARAMETER.open))


_WHOLE_TAGS = {
    CALL.open: Tag(Kind.CALL, False, len(CALL.open), exact=True),
    "</>": Tag(Kind.PARAMETER, True, 3),
    **{e.close: Tag(kind, True, len(e.close), e.name, exact=True) for kind, e in _ELEMENTS.items()},
}
_NAMED = f"{FUNCTION.name}|{PARAMETER.name}"
# Short aliases such as `arg` begin too many other words to be read with any mark after them.
_LONG_WORDS = "|".join(word for word in (*FUNCTION.spellings, *PARAMETER.spellings) if len(word) > 4)
_GARBLED_OPENER = re.compile(
    rf"(?:<{{1,2}} ?(?P<word>{_LONG_WORDS})(?!_calls?>|_name>)[ \t=:<_(\[]|(?P<unbracketed>{_NAMED})=)"
    r"(?P<name>[^>\r\n]*)(?:>|(?=\r?\n))",
    re.IGNORECASE | re.ASCII,
)
_CLOSER = re.compile(
    r"(?:<{1,2} ?[/\\]{1,2} ?|/(?=[pft][a-z_]+>))([^\s<>/=]+)(?:[ =][^<>\r\n]*|<[^\s<>/=]+(?=>))?/?(>|(?=[<\r\n])|$)"
)
_KEYLESS_OPENER = re.compile(rf"<(?:{PARAMETER.any_spelling})(?:[ =:][^>\r\n]*)?(?:>|(?=\r?\n))")

_SPELLINGS: tuple[tuple[re.Pattern[str], Callable[[re.Match[str]], Tag | None]], ...] = (
    (re.compile(rf"<({_NAMED})=([^>\r\n]+)>"), _strict_opener),  # <parameter=key>
    (_GARBLED_OPENER, _garbled_opener),  # <parameter key>, <parameter<key>>, parameter=key>
    (re.compile(r"""<([A-Za-z]+)=([^\s<>="'`]+)>"""), _misspelt_opener),  # <paramter=key>
    (re.compile(r"< ?=([^<>\r\n]+)>"), _wordless_opener),  # <=key>
    (_CLOSER, _closer),  # </paramter>, </parameter/>, /parameter>, </key>
    (re.compile(r"<([^\s<>/=!?]+) ?/>"), _self_closed),  # <parameter/>
    (re.compile(r"<([^\s<>/=!?]+) ?>"), _child),  # <key>
    (re.compile(rf"{CALL.stem}\s*\n"), _unbracketed_wrapper),  # <tool_call
    (_KEYLESS_OPENER, _keyless_opener),  # <parameter=
)

_TYPE_ATTRIBUTES = re.compile(r"(?: (?:type|string)=[^\s=]+)+\Z")
_NAME_ATTRIBUTE = re.compile(r"""(?:name|key) ?= ?(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
_PLAIN_NAME = re.compile(r"""[^\s<>="'`]+""")


def _clean(text: str) -> str | None:
    """The name in an opener, without the quotes, brackets and attributes that drift puts round it."""
    text = text.lstrip(" \t=:<").removesuffix("/").strip()
    text = _TYPE_ATTRIBUTES.sub("", text).rstrip()
    if match := _NAME_ATTRIBUTE.fullmatch(text):
        return match[1] or match[2] or match[3]
    text = text.strip("\"'`()[]").strip()
    return text if _PLAIN_NAME.fullmatch(text) else None


@lru_cache(maxsize=1024)
def _kind_of(element: str) -> Kind:
    word = element.lower()
    if word in _WORDS:
        return _WORDS[word]
    if word.startswith(f"{PARAMETER.name}_"):
        return Kind.PARAMETER
    near = get_close_matches(word, (CALL.name, FUNCTION.name, PARAMETER.name), 1, _LIKENESS)
    return _WORDS[near[0]] if near else Kind.CHILD
