"""The strict reading of a raw value: the one that the mask makes, from the same lists in `markup.py`.

A value that reaches its exact closer is read as written, whatever tags it holds. Two things still part it:

- a line that is only an opener, as `<parameter days>`, of a declared key that the call gives nowhere else;
- the end of this call and the start of another.
"""

import re
from collections.abc import Iterator

from hermes_xml.grammar.format.markup import CALL_OPENERS, GLUED_OPENERS, VALUE_EXCLUDES
from hermes_xml.grammar.format.tags import CALL, CALL_END, FUNCTION, PARAMETER
from hermes_xml.parsing.call import Call, Tools
from hermes_xml.parsing.cursor import AnyOf, Cursor, Reads
from hermes_xml.parsing.tags import Kind, classify, read_tag

_CLOSER_LINE = f"\n{PARAMETER.close}"
_OPENER_LINE = f"\n{PARAMETER.open}"
_MARKS = AnyOf(*VALUE_EXCLUDES, *GLUED_OPENERS, *CALL_OPENERS)
_OPENER_OR_END = AnyOf(
    _OPENER_LINE, f"\n{CALL_END}", f"{PARAMETER.close}\n{CALL.close}", f"{FUNCTION.close}\n{FUNCTION.open}"
)

_TAG_LINE = re.compile(rf"^(?:<|{PARAMETER.name}=).*$", re.MULTILINE)
_XML_ELEMENT = re.compile(r"""<([\w-]+) +\w+ ?= ?["']""")
_ANY_CALL_OPENER = re.compile(rf"{CALL.open}|<(?:{FUNCTION.any_spelling})\b")
_ANY_CALL_CLOSER = re.compile(rf"</(?:{FUNCTION.any_spelling}|{CALL.any_spelling})>")
# A call's closer, perhaps some prose, and the first two tags of a function that is not empty.
_NEXT_CALL = re.compile(
    rf"{_ANY_CALL_CLOSER.pattern}[^<]*(?:{CALL.open}\s*)?"
    rf"(?P<function><(?:{FUNCTION.any_spelling})\b[^>\n]{{1,300}}>)>?\s*(?P<next><[^/>\n][^>\n]{{0,300}}>)"
)


def strict_end(cursor: Cursor, call: Call) -> Reads[int | None]:
    """Read from a value's start. Returns the offset at which it ends, if the strict reading holds."""
    start = cursor.offset
    end = yield from _exact_closer(cursor)
    if end is None:
        return None
    text = cursor.source.slice(start, end)
    if _runs_into_another_call(text, call.tools):
        return None
    drifted_keys = {key for key in _lone_openers(text) if call.lacks(key)}
    if drifted_keys and not drifted_keys <= (yield from _later_keys(cursor)):
        return None
    return end


def _exact_closer(cursor: Cursor) -> Reads[int | None]:
    """The offset of the value's closer, unless a string that no value can hold comes first."""
    quotes_call = False
    while mark := (yield from cursor.skip_to(_MARKS)):
        if mark == _CLOSER_LINE:
            return cursor.offset
        if mark in VALUE_EXCLUDES:
            # After a quoted call, only the value's own closer can stand glued before the next tag.
            glued = cursor.offset - len(PARAMETER.close)
            return glued if quotes_call and cursor.since(glued) == PARAMETER.close else None
        if mark in GLUED_OPENERS and not quotes_call:
            return None
        quotes_call = True
        cursor.index += 1
    return None


def _runs_into_another_call(text: str, tools: Tools) -> bool:
    """Whether the text closes a call that it did not open, and then opens a declared tool's, with one of its keys."""
    opener = _ANY_CALL_OPENER.search(text)
    if opener is None or not _ANY_CALL_CLOSER.search(text, 0, opener.start()):
        return False
    match = _NEXT_CALL.search(text)
    if match is None:
        return False
    function, parameter = classify(match["function"]), classify(match["next"])
    signature = tools.signatures.get(function.name) if function else None
    return signature is not None and parameter is not None and parameter.name in signature.keys


def _lone_openers(text: str) -> Iterator[str]:
    """The keys of the lines that are only an opener. An XML element that the text closes is none."""
    for line in _TAG_LINE.finditer(text):
        tag = classify(line[0] + "\n")
        if tag is None or not tag.opens(Kind.PARAMETER) or line[0][tag.length :].strip("> \t\r"):
            continue
        element = _XML_ELEMENT.match(line[0])
        if element is None or text.rfind(f"</{element[1]}>") < line.end():
            yield tag.name


def _later_keys(cursor: Cursor) -> Reads[set[str]]:
    """The keys that the rest of the call gives in the strict form."""
    keys = set()
    while (yield from cursor.skip_to(_OPENER_OR_END)) == _OPENER_LINE:
        cursor.index += 1
        if tag := (yield from read_tag(cursor)):
            keys.add(tag.written or tag.name)
    return keys
