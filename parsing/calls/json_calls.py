"""Read calls and arguments that were written as JSON. They are held until they are whole."""

import re

from hermes_xml.grammar.format.markup import is_encodable
from hermes_xml.grammar.format.tags import CALL
from hermes_xml.parsing.call import Call, Cut, Tools, Unreadable
from hermes_xml.parsing.causes import A_FUNCTION
from hermes_xml.parsing.cursor import INDENT, WHITE_SPACE, Cursor, Reads
from hermes_xml.parsing.loose_json import LooseJson, items, loads, members, strict_json
from hermes_xml.parsing.tags import MAX_TAG, Kind, ends_in_tag, peek_tag
from hermes_xml.parsing.values.typed import in_enum_case

NAME_LABELS = ("function", "name", "tool", "tool_name")
ARGUMENT_LABELS = ("arguments", "parameters", "args", "input")
NAME_LINES = tuple(f"{label}:" for label in NAME_LABELS)
ARGUMENT_LINES = tuple(f"{label}:" for label in ARGUMENT_LABELS)
_IGNORED_FIELDS = frozenset({"id", "type", "index"})
_UNESCAPED = {'\\"': '"', "\\\\": "\\", "\\n": "\n", "\\t": "\t", "\\r": "\r"}
_NO_BACKSLASH = re.compile(r"[^\\]{1,256}")
_NAME = re.compile(r"[^\s<>{}(),]*")
_AFTER_JSON = re.compile(r"[ \t\r\n,;}\]]*")
_FENCE = "```"
_LANGUAGE = re.compile(r"[a-z]*")
_COMMAS = re.compile(r"[ \t\r\n,]*")
_MEMBER_END = re.compile("[,}<]")
# {"name="save"    {"function=save"    {"name"="save"    {"function=save>
_NAME_AFTER_EQUALS = re.compile(
    rf"""\{{\s*["']?(?:{"|".join(NAME_LABELS)})["']? ?= ?["']?(?P<name>[\w.:/-]+)>?["']?>?(?=\s*[,}}])"""
)
_VALUE_START = re.compile("[{}<]")
# , "arguments={    , "arguments"={
_ARGUMENTS_AFTER_EQUALS = re.compile(rf"""\s*,\s*["']?(?:{"|".join(ARGUMENT_LABELS)})["']? ?= ?(?=\{{)""")


def read_wrapped_json(cursor: Cursor, tools: Tools, calls: list[Call]) -> Reads[bool]:
    """Read a wrapper's JSON calls into `calls`, and its closer. Returns False, and reads nothing, if it holds none."""
    start = cursor.offset
    if fenced := (yield from cursor.take(_FENCE)):
        yield from cursor.skip(_LANGUAGE)
        yield from cursor.skip(WHITE_SPACE)
    if (yield from cursor.sees("{", "[")):
        calls += yield from _read_json_calls(cursor, tools)
    elif (yield from cursor.take(*NAME_LINES)):
        calls.append((yield from _read_labelled_call(cursor, tools)))
    else:
        cursor.seek(start)
        return False
    while True:
        end = cursor.offset
        yield from cursor.skip(_AFTER_JSON)
        if fenced and (yield from cursor.take(_FENCE)):
            fenced = ""
        elif (yield from cursor.peek()) == "{":
            calls += yield from _read_json_calls(cursor, tools)
        else:
            break
    tag = yield from peek_tag(cursor)
    if tag and tag.opens(Kind.PARAMETER):  # the call would run without it
        calls.clear()
        raise Unreadable("all the arguments as JSON, or all as parameters")
    if tag and tag.closes and tag.kind is not Kind.CHILD:
        cursor.advance(tag.length)
    elif not tag and (yield from cursor.ends_within(CALL.close)):
        cursor.skip_rest()
    else:
        cursor.seek(end)
    return True


def read_json(cursor: Cursor, begun: str = "") -> Reads[str]:
    """The object, array or string that comes next, as strict JSON. `begun` stands for a start that has been read."""
    start, escaped, reader = cursor.offset, False, LooseJson()
    reader.feed(begun)
    while not (reader.done or reader.failed):
        if not (char := (yield from cursor.peek())):
            # A model that stopped after its closing tag was not cut: a quote is missing.
            if not cursor.cut and cursor.since(max(start, cursor.offset - 20)).rstrip().endswith(CALL.close):
                raise Unreadable("valid JSON")
            raise Cut
        if not escaped:
            cursor.index = reader.feed(cursor.window, cursor.index)
            # A backslash straight after a brace: from here on, the JSON is escaped as if it stood in a string.
            if reader.failed and reader.pieces and reader.pieces[-1].endswith("{"):
                escaped = cursor.window[cursor.index] == "\\"
                reader.failed = not escaped
        elif char == "\\":
            pair = yield from cursor.peek(2)
            reader.feed(_UNESCAPED.get(pair, pair))
            cursor.advance(len(pair))
        elif run := _NO_BACKSLASH.match(cursor.window, cursor.index):
            cursor.advance(reader.feed(run[0]))
    if reader.failed:
        tag = yield from peek_tag(cursor)
        if tag is None and (yield from ends_in_tag(cursor)):
            raise Cut
        if not (tag and tag.closes and tag.kind is not Kind.CHILD and reader.between_members):
            raise Unreadable("valid JSON")
    return "".join(reader.pieces) + reader.closing()


def argument_members(value: str) -> list[tuple[str, str]]:
    """The members of an arguments object, which may stand in a string, escaped once or twice."""
    for _ in range(2):
        if value.startswith('"'):
            text = loads(value).strip() or "{}"
            value = strict_json(text) or strict_json(f'"{text}"') or "?"
    if value != "null" and not value.startswith("{"):
        raise Unreadable("the arguments as a JSON object")
    return [] if value == "null" else members(value)


def add_arguments(call: Call, arguments: list[tuple[str, str]], offset: int) -> None:
    for key, value in arguments:
        call.claim(key, offset)
        call.put(key, in_enum_case(call, key, value))


def _read_json_calls(cursor: Cursor, tools: Tools) -> Reads[list[Call]]:
    """A call in Hermes JSON, or a list of them."""
    offset = cursor.offset
    begun = ""
    if head := (yield from cursor.take_match(_NAME_AFTER_EQUALS, _MEMBER_END, MAX_TAG)):
        begun = f'{{"name": "{head["name"]}"'
        if (yield from cursor.take_match(_ARGUMENTS_AFTER_EQUALS, _VALUE_START, MAX_TAG)):
            begun += ', "arguments": '
    text = yield from read_json(cursor, begun)
    calls = [_call_from(item, tools, offset) for item in ([text] if text.startswith("{") else items(text))]
    if not calls:
        raise Unreadable("a call")
    # A brace that came too early leaves the last arguments outside.
    with cursor.lookahead():
        if "," in (yield from cursor.skip(_COMMAS)) and (yield from cursor.sees('"', "'")):
            raise Unreadable("the call's last brace after its last argument")
    return calls


def _call_from(text: str, tools: Tools, offset: int) -> Call:
    written = members(text) if text.startswith("{") else []
    fields = dict(written)
    if len(fields) < len(written):  # two calls in one object
        raise Unreadable("each field once")
    if fields.get("function", "").startswith("{") and fields.keys() <= {"function", *_IGNORED_FIELDS}:
        fields = dict(members(fields["function"]))
    label = next((label for label in ("name", *NAME_LABELS) if fields.get(label, "").startswith('"')), None)
    if label is None or not (name := loads(fields.pop(label))) or not is_encodable(name):
        raise Unreadable('a "name"')
    call = Call(tools, name, offset, send=None)
    call.note("json_call", offset, A_FUNCTION)
    label = next((label for label in ARGUMENT_LABELS if label in fields), None)
    if label is not None and fields.keys() - {label} <= _IGNORED_FIELDS:
        add_arguments(call, argument_members(fields[label]), offset)
    elif fields.keys() <= call.declared and label is None:  # the arguments stand beside the name
        add_arguments(call, list(fields.items()), offset)
    elif label is not None or not fields.keys() <= _IGNORED_FIELDS:
        raise Unreadable('"name" and "arguments" alone')
    return call


def _read_labelled_call(cursor: Cursor, tools: Tools) -> Reads[Call]:
    """A `function:` line and an `arguments:` line. The cursor is just past the first label."""
    yield from cursor.skip(INDENT)
    offset = cursor.offset
    call = Call(tools, (yield from cursor.skip(_NAME)).strip("\"'`"), offset, send=None)
    call.note("json_call", offset, A_FUNCTION)
    yield from cursor.skip(_COMMAS)
    labelled = yield from cursor.take(*ARGUMENT_LINES)
    yield from cursor.skip(WHITE_SPACE)
    if call.name and (yield from cursor.peek()) in ("{", '"', "'"):
        add_arguments(call, argument_members((yield from read_json(cursor))), offset)
    elif not (call.name and (tag := (yield from peek_tag(cursor))) and tag.ends(Kind.CALL)):
        partial = not labelled and (yield from cursor.ends_within(*ARGUMENT_LINES))
        if partial:
            cursor.skip_rest()
        raise Cut if partial or (yield from ends_in_tag(cursor)) else Unreadable("arguments: {...}")
    return call
