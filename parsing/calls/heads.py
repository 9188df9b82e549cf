"""Read a declared tool's name where it stands in something other than a function's opener.

Such a head counts only if a call's body follows it, so nothing is guessed.
"""

import re

from hermes_xml.grammar.format.tags import TOOL_NAME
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


def read_other_head(cursor: Cursor, tools: Tools, wrapped: bool) -> Reads[str | None]:
    """The tool's name, with the cursor at the call's body. If there is no such head, nothing is read."""
    start = cursor.offset
    tag = yield from read_tag(cursor)
    name = None
    if tag is not None:
        name = yield from _name_in_element(cursor, tools, tag, wrapped)
    if name is None and wrapped:
        cursor.seek(start)
        tag, name = None, (yield from _name_in_text(cursor))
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


def _name_in_text(cursor: Cursor) -> Reads[str | None]:
    match = _TEXT_HEAD.match((yield from cursor.ahead_to(_BRACKET, MAX_TAG)))
    if match is None:
        return None
    cursor.index += match.end()
    return match["name"]


def body_follows(cursor: Cursor, tool: Signature) -> Reads[bool]:
    """Whether one of the tool's keys comes next, or the end of a function that needs none. Nothing is read."""
    start, keys = cursor.offset, tool.keys
    yield from cursor.skip(GAP)
    tag = yield from read_tag(cursor)
    if tag and tag.ends(Kind.PARAMETER):  # <parameter=clock></parameter>
        yield from cursor.skip(GAP)
        tag = yield from read_tag(cursor)
    cursor.seek(start)
    if tag is None:
        return False
    if tag.closes:
        return tag.kind is Kind.FUNCTION and not all(form.required for form in tool.forms)
    return tag.name_among(keys) in keys or (tag.kind is Kind.PARAMETER and tag.exact) or tag.wraps_arguments
