"""Read a call's body, from just after its <function> tag to its end."""

from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER
from hermes_xml.parsing.call import Call, Stretch, Zone
from hermes_xml.parsing.calls.faults import A_PARAMETER_OR_END, ONE_LINE_BREAK, Cut, Unreadable
from hermes_xml.parsing.calls.heads import body_follows
from hermes_xml.parsing.calls.json_calls import ARGUMENT_LABELS, add_arguments, argument_members, read_json, take_label
from hermes_xml.parsing.calls.parameters import read_parameter
from hermes_xml.parsing.cursor import GAP, WHITE_SPACE, Cursor, Reads
from hermes_xml.parsing.loose_json import loads
from hermes_xml.parsing.tags import Kind, Tag, ends_in_tag, peek_tag, read_tag, take_stub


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
        elif (yield from _wrapper_ends(cursor)):
            call.note("drifted_closer", offset, FUNCTION.close)
            return
        else:
            cursor.seek(offset)
            raise Unreadable(A_PARAMETER_OR_END)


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


def _wrapper_ends(cursor: Cursor) -> Reads[bool]:
    yield from cursor.skip(WHITE_SPACE)
    return (yield from cursor.take(CALL.close))


def _json_body(cursor: Cursor, call: Call) -> Reads[None]:
    offset = cursor.offset
    if (yield from take_label(cursor, ARGUMENT_LABELS)):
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
        cursor.index += following.length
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
