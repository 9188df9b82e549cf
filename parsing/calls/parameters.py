"""Read one parameter, from its opener to its closer."""

import re

from hermes_xml.grammar.format.tags import FUNCTION, NAME_END, PARAMETER, TOOL_NAME
from hermes_xml.parsing.call import Call, Stretch, Zone
from hermes_xml.parsing.calls.faults import A_PARAMETER, Cut, Unreadable
from hermes_xml.parsing.calls.json_calls import ARGUMENT_LABELS, add_arguments, argument_members, read_json
from hermes_xml.parsing.cursor import LINE_END, WHITE_SPACE, Cursor, Reads
from hermes_xml.parsing.tags import MAX_TAG, Kind, Tag, peek_tag, read_tag
from hermes_xml.parsing.values.reader import Ending, read_value
from hermes_xml.parsing.values.typed import Value

_MAX_LINE = 4096
# Inside a call, these elements begin another.
_HEADS = (FUNCTION.name, *TOOL_NAME.spellings)
# <parameter=days=    <parameter name="days" value=
_KEY_THEN_VALUE = re.compile(
    rf"""<(?:{PARAMETER.any_spelling})(?:=| name=| )["']?(?P<key>[^\s<>="':]+)["']?(?: value=| ?[=:] ?)"""
)
_ECHOED_WORD = re.compile(
    rf"{PARAMETER.open}(?P<word>{PARAMETER.any_spelling}|name|key)[>=: ](?P<key>[^<>\r\n]+)>(?=\r?\n)"
)
# 3>    "3"/>
_VALUE_THEN_BRACKET = re.compile(r"""(?:"([^"]*)" ?/?|'([^']*)' ?/?|([^<>"']*[^<>"'/]))>(?=\s*(?:<|\Z))""")


def read_parameter(cursor: Cursor, call: Call, tag: Tag, spaced: bool) -> Reads[None]:
    """The cursor is just past `tag`. `spaced` says that one space stood before it."""
    offset = cursor.offset - tag.length
    tag = yield from _past_echoed_word(cursor, call, tag)
    key = tag.name_among(call.declared)
    if call.takes_any_key and tag.written is not None:
        key = tag.written
    elif key not in call.declared and tag.kind is Kind.PARAMETER and call.signature:
        if (yield from _value_in_opener(cursor, call, offset)):
            return
        cursor.seek(offset + tag.length)
        if key in ARGUMENT_LABELS and (yield from _arguments_in_value(cursor, call, offset)):
            return
        cursor.seek(offset + tag.length)
    names_no_key = tag.is_keyless or (tag.kind is Kind.CHILD and key in _HEADS and not call.takes_any_key)
    if names_no_key and key not in call.declared:
        cursor.seek(offset)
        raise Unreadable(A_PARAMETER)
    if tag.kind is Kind.CHILD:
        call.note("child_tag", offset, A_PARAMETER, key)
    elif key != tag.written:
        call.note("drifted_opener", offset, A_PARAMETER, key)
    call.stretches += stretches_of_opener(offset, tag, Zone.OPENER, key)
    call.claim(key, offset)
    yield from _value(cursor, call, key, tag, spaced)


def _past_echoed_word(cursor: Cursor, call: Call, tag: Tag) -> Reads[Tag]:
    """Read `<parameter=parameter>path>` and `<parameter=key=path>` as the opener of a key that the call lacks."""
    if tag.written is None or tag.written in call.declared or tag.name in call.declared:
        return tag
    cursor.seek(cursor.offset - tag.length)
    opener = _ECHOED_WORD.match((yield from cursor.ahead_to(LINE_END, MAX_TAG)))
    if opener and opener["word"] not in call.declared and call.lacks(opener["key"]):
        tag = Tag(Kind.PARAMETER, False, opener.end(), opener["key"])
    cursor.index += tag.length
    return tag


def stretches_of_opener(offset: int, tag: Tag, zone: Zone, key: str | None) -> list[Stretch]:
    """The markup before the name, the name with its bracket, and the line break."""
    bracket = offset + tag.length - len(NAME_END.strip())
    name = bracket - len(tag.written or "")
    return [Stretch(offset, zone, key), Stretch(name, Zone.KEY, key), Stretch(bracket + 1, Zone.MARKUP, key)]


def _value(cursor: Cursor, call: Call, key: str, tag: Tag, spaced: bool) -> Reads[None]:
    ending = yield from read_value(cursor, call, key, tag, spaced)
    if ending is Ending.CUT:
        raise Cut
    if ending is Ending.UNREADABLE:
        raise Unreadable(f"a tag after {PARAMETER.close}")


def _value_in_opener(cursor: Cursor, call: Call, offset: int) -> Reads[bool]:
    """Read `<parameter=days=3</parameter>` and `<parameter name="days" value="3"/>`, if the key is declared."""
    cursor.seek(offset)
    line = yield from cursor.ahead_to(LINE_END, _MAX_LINE)
    opener = _KEY_THEN_VALUE.match(line)
    if opener is None or (key := opener["key"]) not in call.declared:
        return False
    enclosed = _VALUE_THEN_BRACKET.match(line, opener.end())
    cursor.index += (enclosed or opener).end()
    if enclosed and not (yield from _tag_follows(cursor)):  # then the line is an opener, and that is its value
        return False
    if not enclosed and ">" in line.partition("</")[0]:  # it may end the opener, or be part of the value
        return False
    call.note("drifted_opener", offset, A_PARAMETER, key)
    call.claim(key, offset)
    if enclosed:
        value = Value(call, key)
        value.feed(enclosed[1] or enclosed[2] or enclosed[3] or "")
        value.finish()
    else:
        yield from _value(cursor, call, key, Tag(Kind.PARAMETER, False, opener.end(), key), spaced=False)
    return True


def _tag_follows(cursor: Cursor) -> Reads[bool]:
    start = cursor.offset
    yield from cursor.skip(WHITE_SPACE)
    tag = yield from peek_tag(cursor)
    cursor.seek(start)
    return tag is not None and tag.kind is not Kind.CHILD


def _arguments_in_value(cursor: Cursor, call: Call, offset: int) -> Reads[bool]:
    """Read the JSON in `<parameter=arguments>` as the call's arguments, if all its keys are declared."""
    yield from cursor.skip(WHITE_SPACE)
    if (yield from cursor.peek()) != "{" or not cursor.may_reread:
        return False
    try:
        arguments = argument_members((yield from read_json(cursor)))
    except (Cut, Unreadable):
        return False
    yield from cursor.skip(WHITE_SPACE)
    closer = yield from read_tag(cursor)
    if closer is None or not closer.closes or not all(key in call.declared for key, _ in arguments):
        return False
    if closer.ends_call:
        cursor.index -= closer.length
    call.note("json_body", offset, A_PARAMETER)
    add_arguments(call, arguments, offset)
    return True
