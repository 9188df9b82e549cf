"""Find a call's tool where no function's opener names it: in another tag, in a JSON head, or in junk.

Such a head counts only if a call's body follows it, so nothing is guessed. Junk such as `THOfunction=bash>` or
`THO<stage>` has gone out as content by the time that the body shows.
"""

import re
from typing import NamedTuple

from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER, TOOL_NAME
from hermes_xml.grammar.schema.signature import Signature
from hermes_xml.parsing.call import Tools
from hermes_xml.parsing.calls.json_calls import ARGUMENT_LABELS, NAME_LABELS
from hermes_xml.parsing.cursor import GAP, WHITE_SPACE, Cursor, Reads
from hermes_xml.parsing.tags import MAX_TAG, Kind, Tag, read_tag

_NAME_ELEMENTS = frozenset({*TOOL_NAME.spellings, *NAME_LABELS})
_NAME = re.compile(r"[^\s<>]*")
_BRACKET = re.compile("<")
# {"name": "save",    {"function=save>    name: save, arguments: {    save
_TEXT_HEAD = re.compile(
    rf"""[{{\s"']*(?:(?:{"|".join(NAME_LABELS)})["']?\s*[:=]\s*["']?)?(?P<name>[^\s"',>{{}}]+)["']?[\s,>}}]*"""
    rf"""(?:["']?(?:{"|".join(ARGUMENT_LABELS)})["']?\s*:[\s{{]*)?(?=<)"""
)

_OPENER_WITHOUT_BRACKET = re.compile(rf"""{FUNCTION.name}=["']?([^\s<>="']+)["']?>*\Z""")
_LAST_TAG = re.compile(r"(?:<(?!/)[^<>]*|(?<!\S)[^\s<>]*)>\Z")
_WORD = re.compile(r"[\w.-]+")
_SHOUTED = re.compile("^[A-Z]+")
_PARAMETER_TAG = re.compile(rf"</?(?:{PARAMETER.any_spelling})\b")
_TAG_OF_CALL = re.compile(rf"{_PARAMETER_TAG.pattern}|</?(?:{FUNCTION.any_spelling}|{CALL.any_spelling})\b")
# <tool name="drop">    ction=drop>    <name>drop</name>
_NAMES_A_TOOL = re.compile(r"""(?:name|function|tool)["']? ?[:=]|=[\w.-]+>\Z|</(?:\w*name|tool)>\Z""")


def read_other_head(cursor: Cursor, tools: Tools, wrapped: bool) -> Reads[str | None]:
    """The tool's name, with the cursor at the call's body. If there is no such head, nothing is read."""
    start = cursor.offset
    tag = yield from read_tag(cursor)
    name = None
    if tag is not None:
        name = yield from _name_in_element(cursor, tools, tag, wrapped)
    if name is None and wrapped:
        cursor.seek(start)
        head = yield from cursor.take_match(_TEXT_HEAD, _BRACKET, MAX_TAG)
        tag, name = None, head["name"] if head else None
    tool = tools.signatures.get(name or "")
    # Only a wrapper and an element together leave no doubt that a call is meant.
    if tool and ((wrapped and tag) or (yield from body_follows(cursor, tool))):
        return name
    cursor.seek(start)
    return None


def _name_in_element(cursor: Cursor, tools: Tools, tag: Tag, wrapped: bool) -> Reads[str | None]:
    """`<parameter=save>`, `<tool_name>save</tool_name>`, and in a wrapper `<save>`."""
    if tag.closes or tag.kind is Kind.FUNCTION:
        return None
    if tag.name in tools.signatures and (wrapped or tag.kind is Kind.PARAMETER):
        return tag.name
    if tag.name not in _NAME_ELEMENTS:
        return None
    yield from cursor.skip(WHITE_SPACE)
    name = yield from cursor.skip(_NAME)
    end = cursor.offset
    yield from cursor.skip(WHITE_SPACE)
    closer = yield from read_tag(cursor)
    if closer is None or not closer.closes or closer.ends_call:
        cursor.seek(end)
    return name


def body_follows(cursor: Cursor, tool: Signature) -> Reads[bool]:
    """Whether one of the tool's keys comes next, or the end of a function that needs none. Nothing is read."""
    with cursor.lookahead():
        yield from cursor.skip(GAP)
        tag = yield from read_tag(cursor)
        if tag and tag.ends(Kind.PARAMETER):  # <parameter=clock></parameter>
            yield from cursor.skip(GAP)
            tag = yield from read_tag(cursor)
    if tag is None:
        return False
    if tag.closes:
        return tag.kind is Kind.FUNCTION and not all(form.required for form in tool.forms)
    return tag.names_one_of(tool.keys) or (tag.kind is Kind.PARAMETER and tag.exact) or tag.wraps_arguments


class LostHead(NamedTuple):
    name: str
    is_sure: bool
    """It follows `function=`, where the mask checks the call too. Any other head is one only if the body fits."""


def lost_head(prose: str, first: Tag, tools: Tools) -> LostHead | None:
    """`first` begins a line, and opens a parameter or ends a function. `prose` is what stands before it."""
    head = prose.rstrip().rpartition("\n")[2][-MAX_TAG:]
    if FUNCTION.open in head:  # that opener has been read already, as a mention
        return None
    if opener := _OPENER_WITHOUT_BRACKET.search(head):
        return LostHead(opener[1], is_sure="<" not in head)  # inside a tag, it is only junk to the mask
    names = [name for name in _names_in_last_tag(head, tools) if _opens_key_of(name, first, tools)]
    if len(names) == 1:
        return LostHead(names[0], is_sure=False)
    # After another tag of a call, this may be the rest of that call, and would run without its start.
    if _NAMES_A_TOOL.search(head) or _TAG_OF_CALL.search(prose.rstrip().removesuffix(f"{FUNCTION.stem}>")):
        return None
    name = only_tool(first, tools)
    return None if name is None else LostHead(name, is_sure=False)


def only_tool(first: Tag, tools: Tools) -> str | None:
    """The name of the only tool, if there is just one and `first` opens one of its keys."""
    name = next(iter(tools.signatures), "")
    return name if len(tools.signatures) == 1 and _opens_key_of(name, first, tools) else None


def _opens_key_of(name: str, tag: Tag, tools: Tools) -> bool:
    return tag.opens(Kind.PARAMETER) and tag.names_one_of(tools.signatures[name].keys)


def _names_in_last_tag(head: str, tools: Tools) -> set[str]:
    """`<commit fd="bash">`, `THObash>`."""
    tag = _LAST_TAG.search(head)
    if tag is None or _PARAMETER_TAG.match(tag[0]):
        return set()
    words = _WORD.findall(tag[0])
    return {*words, *(_SHOUTED.sub("", word) for word in words)} & tools.signatures.keys()
