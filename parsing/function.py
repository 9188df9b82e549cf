"""Read a call's body, from just after its <function> tag to its end."""

from hermes_xml.parsing.call import Call
from hermes_xml.parsing.cursor import GAP, WHITE_SPACE, Cursor, Reads
from hermes_xml.parsing.json_calls import (
    ARGUMENT_LABELS,
    Cut,
    Unreadable,
    add_arguments,
    argument_members,
    read_json,
    take_label,
)
from hermes_xml.parsing.loose_json import loads
from hermes_xml.parsing.tags import Kind, Tag, ends_in_tag, peek_tag, read_tag
from hermes_xml.parsing.value_end import Ending, ValueReader

_EXPECTED = "<parameter=KEY> or </function>"


def read_function(cursor: Cursor, call: Call) -> Reads[None]:
    """Raises `Cut` or `Unreadable` if the call has no end."""
    while True:
        start = cursor.offset
        gap = yield from cursor.skip(GAP)
        offset = cursor.offset
        tag = yield from read_tag(cursor, None if call.name in call.given else call.name)
        if tag is None:
            yield from _json_body(cursor, call)
            continue
        if gap != "\n" and not (call.findings and call.findings[-1].offset == offset):
            call.note("layout", start, "one line break between tags")
        if tag.kind in (Kind.FUNCTION, Kind.CALL):
            if not tag.closes:
                cursor.seek(offset)
                raise Cut
            if (yield from _call_end(cursor, call, tag, offset)):
                return
        elif (tag.wraps_arguments and (tag.closes or tag.name not in call.declared)) or (
            tag.opens(Kind.CHILD) and tag.name == "parameter" and tag.name not in call.declared
        ):
            call.note("json_body", offset, _EXPECTED)
        elif not tag.closes:
            yield from _parameter(cursor, call, tag, offset, spaced=gap == " ")
        elif tag.kind is Kind.PARAMETER or tag.name in call.given:
            call.note("extra_tag", offset, _EXPECTED)
        else:
            cursor.seek(offset)
            raise Unreadable(_EXPECTED)


def _parameter(cursor: Cursor, call: Call, tag: Tag, offset: int, spaced: bool) -> Reads[None]:
    key = tag.name_among(call.declared)
    takes_any_key = call.signature is not None and not all(form.closed for form in call.signature.forms)
    if takes_any_key and tag.written is not None and key not in call.declared:
        key = tag.written
    if tag.kind is Kind.CHILD:
        if key == "function" and key not in call.declared:
            cursor.seek(offset)
            raise Unreadable("<parameter=KEY>")
        call.note("child_tag", offset, "<parameter=KEY>", key)
    elif key != tag.written:
        call.note("drifted_opener", offset, "<parameter=KEY>", key)
    call.claim(key, offset)
    ending = yield from ValueReader(cursor, call, key, tag, spaced).read()
    if ending is not Ending.WHOLE:
        raise Cut if ending is Ending.CUT else Unreadable("a tag after </parameter>")


def _json_body(cursor: Cursor, call: Call) -> Reads[None]:
    offset = cursor.offset
    if (yield from take_label(cursor, ARGUMENT_LABELS)):
        yield from cursor.skip(WHITE_SPACE)
    if (yield from cursor.peek()) != "{":
        raise Cut if (yield from ends_in_tag(cursor)) else Unreadable(_EXPECTED)
    arguments = argument_members((yield from read_json(cursor)))
    fields = dict(arguments)
    # The body may repeat the whole of a JSON call.
    if "name" in fields and "name" not in call.declared and loads(fields["name"]) == call.name:
        del fields["name"]
    if len(fields) == 1 and fields.keys() <= set(ARGUMENT_LABELS) - call.declared and call.declared:
        arguments = argument_members(*fields.values())
    call.note("json_body", offset, _EXPECTED)
    add_arguments(call, arguments, offset)


def _call_end(cursor: Cursor, call: Call, tag: Tag, offset: int) -> Reads[bool]:
    """Read the closers. Returns False if a parameter follows them, since the call would be wrong without it."""
    if not tag.exact:
        call.note("drifted_closer", offset, "</function>" if tag.kind is Kind.FUNCTION else "</tool_call>")
    if tag.kind is Kind.CALL:
        call.note("missing_closer", offset, "</function>")
        return True
    end = cursor.offset
    gap = yield from cursor.skip(GAP)
    offset = cursor.offset
    following = yield from peek_tag(cursor)
    if following and (
        following.opens(Kind.PARAMETER)
        or (following.opens(Kind.CHILD) and call.lacks(following.name))
        or following.ends(Kind.FUNCTION)
    ):
        call.note("extra_tag", end - tag.length, _EXPECTED)
        return False
    if following and following.ends(Kind.CALL):
        cursor.index += following.length
        if not following.exact:
            call.note("drifted_closer", offset, "</tool_call>")
        elif gap != "\n":
            call.note("layout", end, "one line break between tags")
    elif following is None and (yield from cursor.ends_within("</tool_call>")) and cursor.cut:
        cursor.skip_rest()
    else:
        cursor.seek(end)
        call.note("missing_closer", end, "</tool_call>")
    return True
