"""Read a call's body, from just after its <function> tag to its end: its parameters and its closers."""

import re

from hermes_xml.grammar.format.tags import CALL, FUNCTION, NAME_END, PARAMETER, TOOL_NAME
from hermes_xml.parsing.call import Call, Cut, Stretch, Unreadable, Zone
from hermes_xml.parsing.calls.heads import body_follows
from hermes_xml.parsing.calls.json_calls import (
    ARGUMENT_LABELS,
    ARGUMENT_LINES,
    add_arguments,
    argument_members,
    read_json,
)
from hermes_xml.parsing.causes import A_PARAMETER, A_PARAMETER_OR_END, ONE_LINE_BREAK
from hermes_xml.parsing.cursor import GAP, LINE_END, WHITE_SPACE, Cursor, Reads
from hermes_xml.parsing.doubts import note_if_spare_closer_ends_string
from hermes_xml.parsing.loose_json import loads
from hermes_xml.parsing.tags import MAX_TAG, Kind, Tag, ends_in_tag, peek_tag, read_tag, take_stub
from hermes_xml.parsing.values.reader import read_value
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


def read_function(cursor: Cursor, call: Call) -> Reads[None]:
    """Raises `Cut` or `Unreadable` if the call has no end."""
    while True:
        start = cursor.offset
        gap = yield from cursor.skip(GAP)
        offset = cursor.offset
        if (yield from take_stub(cursor)):
            call.note("extra_tag", offset, A_PARAMETER_OR_END)
            continue
        tag = yield from read_tag(cursor, None if call.name in call.given else call.name)
        if tag is None:
            yield from _json_body(cursor, call)
            continue
        already_noted = bool(call.findings) and call.findings[-1].offset == offset
        if gap != "\n" and not already_noted:
            call.note("layout", start, ONE_LINE_BREAK)
        if tag.ends_call:
            if (yield from _call_end(cursor, call, tag, offset)):
                return
        elif tag.kind in (Kind.FUNCTION, Kind.CALL) or (yield from _heads_next_call(cursor, call, tag)):
            cursor.seek(offset)
            _end_at_next_call(call, tag, offset)
            return
        elif _only_wraps_arguments(tag, call):
            call.note("json_body", offset, A_PARAMETER_OR_END)
        elif not tag.closes:
            yield from read_parameter(cursor, call, tag, spaced=gap == " ")
        elif tag.kind is Kind.PARAMETER or tag.name in call.given:
            call.note("extra_tag", offset, A_PARAMETER_OR_END)
            if tag.exact and gap.endswith("\n"):
                note_if_spare_closer_ends_string(cursor, call, offset)
        else:
            yield from _end_at_unknown_closer(cursor, call, offset)
            return


def _end_at_unknown_closer(cursor: Cursor, call: Call, offset: int) -> Reads[None]:
    """It stands in for </function> only if the wrapper ends next."""
    yield from cursor.skip(WHITE_SPACE)
    if not (yield from cursor.take(CALL.close)):
        cursor.seek(offset)
        raise Unreadable(A_PARAMETER_OR_END)
    call.note("drifted_closer", offset, FUNCTION.close)


def _names_tool(tag: Tag, call: Call) -> bool:
    """Whether it is `<parameter=NAME>` with the name of a declared tool, and no key of this one."""
    return tag.opens(Kind.PARAMETER) and tag.name in call.tools.signatures and tag.name not in call.declared


def _heads_next_call(cursor: Cursor, call: Call, tag: Tag) -> Reads[bool]:
    if not _names_tool(tag, call) or call.signature is None or call.takes_any_key:
        return False
    return (yield from body_follows(cursor, call.tools.signatures[tag.name]))


def _end_at_next_call(call: Call, next_head: Tag, offset: int) -> None:
    """A new wrapper, or a body that is not yet whole, shows a call that was given up."""
    is_function = next_head.kind is not Kind.CALL and (next_head.exact or next_head.name in call.tools.signatures)
    if not (is_function and _is_whole(call, next_head)):
        raise Cut
    call.note("missing_closer", offset, FUNCTION.close)


def _is_whole(call: Call, next_head: Tag) -> bool:
    """Whether the call has all that it needs. With no arguments, it may be a false start of the next."""
    if call.signature is None:
        return bool(call.given)
    if not call.given:
        return not call.declared and call.name != next_head.name
    return any(form.required <= call.given.keys() for form in call.signature.forms)


def _only_wraps_arguments(tag: Tag, call: Call) -> bool:
    """`<parameters>`, `</arguments>` or `<parameter>`, where that is not a key of the tool."""
    if tag.closes:
        return tag.wraps_arguments
    is_wrapper = tag.wraps_arguments or (tag.kind is Kind.CHILD and tag.name == PARAMETER.name)
    return is_wrapper and tag.name not in call.declared


def _json_body(cursor: Cursor, call: Call) -> Reads[None]:
    offset = cursor.offset
    if (yield from cursor.take(*ARGUMENT_LINES)):
        yield from cursor.skip(WHITE_SPACE)
    if (yield from cursor.peek()) != "{":
        raise Cut if (yield from ends_in_tag(cursor)) else Unreadable(A_PARAMETER_OR_END)
    arguments = argument_members((yield from read_json(cursor)))
    fields = dict(arguments)
    # The body may repeat the whole of a JSON call.
    if "name" in fields and "name" not in call.declared and loads(fields["name"]) == call.name:
        del fields["name"]
    if len(fields) == 1 and fields.keys() <= set(ARGUMENT_LABELS) - call.declared and call.declared:
        arguments = argument_members(*fields.values())
    call.note("json_body", offset, A_PARAMETER_OR_END)
    add_arguments(call, arguments, offset)


def _call_end(cursor: Cursor, call: Call, tag: Tag, offset: int) -> Reads[bool]:
    """Read the closers. Returns False if a parameter follows them, since the call would be wrong without it."""
    call.stretches.append(Stretch(offset, Zone.CALL_CLOSER))
    if not tag.exact:
        call.note("drifted_closer", offset, FUNCTION.close if tag.kind is Kind.FUNCTION else CALL.close)
    if tag.kind is Kind.CALL:
        call.note("missing_closer", offset, FUNCTION.close)
        return True
    end = cursor.offset
    gap = yield from cursor.skip(GAP)
    if (yield from take_stub(cursor)):
        call.note("extra_tag", end + len(gap), CALL.close)
        yield from cursor.skip(GAP)
    following = yield from peek_tag(cursor)
    is_early = not call.given and bool(call.declared) and (yield from cursor.peek()) == "{"
    if is_early or (following and _goes_on(following, call)):
        call.note("extra_tag", offset, A_PARAMETER_OR_END)
        return False
    if following and following.ends(Kind.CALL):
        if not following.exact:
            call.note("drifted_closer", cursor.offset, CALL.close)
        elif gap != "\n":
            call.note("layout", end, ONE_LINE_BREAK)
        cursor.advance(following.length)
    elif following is None and (yield from cursor.ends_within(CALL.close)) and cursor.cut:
        cursor.skip_rest()
    else:
        cursor.seek(end)
        call.note("missing_closer", end, CALL.close)
    return True


def _goes_on(tag: Tag, call: Call) -> bool:
    """Whether a tag after </function> is still part of the body."""
    if tag.opens(Kind.CHILD):
        return call.lacks(tag.name) or tag.wraps_arguments
    return (tag.opens(Kind.PARAMETER) and not _names_tool(tag, call)) or tag.ends(Kind.FUNCTION)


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
    yield from read_value(cursor, call, key, tag, spaced)


def _past_echoed_word(cursor: Cursor, call: Call, tag: Tag) -> Reads[Tag]:
    """Read `<parameter=parameter>path>` and `<parameter=key=path>` as the opener of a key that the call lacks."""
    if tag.written is None or tag.names_one_of(call.declared):
        return tag
    cursor.seek(cursor.offset - tag.length)
    opener = _ECHOED_WORD.match((yield from cursor.ahead_to(LINE_END, MAX_TAG)))
    if opener and opener["word"] not in call.declared and call.lacks(opener["key"]):
        tag = Tag(Kind.PARAMETER, False, opener.end(), opener["key"])
    cursor.advance(tag.length)
    return tag


def stretches_of_opener(offset: int, tag: Tag, zone: Zone, key: str | None) -> list[Stretch]:
    """The markup before the name, the name with its bracket, and the line break."""
    bracket = offset + tag.length - len(NAME_END.strip())
    name = bracket - len(tag.written or "")
    return [Stretch(offset, zone, key), Stretch(name, Zone.KEY, key), Stretch(bracket + 1, Zone.MARKUP, key)]


def _value_in_opener(cursor: Cursor, call: Call, offset: int) -> Reads[bool]:
    """Read `<parameter=days=3</parameter>` and `<parameter name="days" value="3"/>`, if the key is declared."""
    cursor.seek(offset)
    line = yield from cursor.ahead_to(LINE_END, _MAX_LINE)
    opener = _KEY_THEN_VALUE.match(line)
    if opener is None or (key := opener["key"]) not in call.declared:
        return False
    enclosed = _VALUE_THEN_BRACKET.match(line, opener.end())
    cursor.advance((enclosed or opener).end())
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
        yield from read_value(cursor, call, key, Tag(Kind.PARAMETER, False, opener.end(), key), spaced=False)
    return True


def _tag_follows(cursor: Cursor) -> Reads[bool]:
    with cursor.lookahead():
        yield from cursor.skip(WHITE_SPACE)
        tag = yield from peek_tag(cursor)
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
    closer = yield from peek_tag(cursor)
    if closer is None or not closer.closes or not all(key in call.declared for key, _ in arguments):
        return False
    if not closer.ends_call:
        cursor.advance(closer.length)
    call.note("json_body", offset, A_PARAMETER)
    add_arguments(call, arguments, offset)
    return True
