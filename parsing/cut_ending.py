"""The last fragment of a streamed call that never ends.

What was sent cannot be taken back, and some clients close an open string and run the call with half its value. So each
key but a flag is given again with a value that cannot fit: the last value wins, and the tool refuses it. The text still
ends inside a string, so for every other client it is not JSON.

    {"path": "a.py", "content": "half
    ", "path": {"error": "cut off"}, "content": {"error": "cut off"}, "hermes_xml_cut": true, "hermes_xml_cut": "This …
"""

import json
import re
from collections.abc import Iterable, Iterator

from hermes_xml.grammar.schema.shapes import Array, Constant, Object, Option, String
from hermes_xml.grammar.schema.toolset import Signature

CUT_KEY = "hermes_xml_cut"
CUT_NOTICE = "This call was cut off and must not run. Write it again, in smaller parts if it was long."

_CLOSERS = {"{": "}", "[": "]"}
_ESCAPE = re.compile(r"\\.")
_TOKEN = re.compile(r'"[^"]*"|[{}\[\]:,]')


def cut_ending(sent: str, signature: Signature | None) -> str:
    """The text to send after `sent`, which is a call's arguments so far and ends inside a JSON string."""
    closing, given = _close_member(sent)
    unfit = unfit_arguments(given, signature, "cut off")
    members = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in unfit.items()]
    # Some readers drop a member whose string is open, so this key is first given whole.
    members += [f'"{CUT_KEY}": true', f'"{CUT_KEY}": "{CUT_NOTICE}']
    return ", ".join([closing, *members])


def unfit_arguments(given: Iterable[str], signature: Signature | None, words: str) -> dict[str, object]:
    """For each key, a value that holds these words and is of a type that the key does not take.

    Keys that were not given are among them, or a tool would run with their defaults. Flags are not: to a tool that
    checks nothing, such a value is true.
    """
    declared = [key for form in signature.forms for key in form.properties] if signature else []
    # In order of choice. A number could pass for a file descriptor, and null for a key that was left out.
    values: dict[type, object] = {Object: {"error": words}, Array: [{"error": words}], String: words}
    unfit = {}
    for key in (*given, *declared):
        options = list(_options(key, signature))
        if not _is_flag(options):
            taken = {type(option) for option in options}
            unfit[key] = next((value for kind, value in values.items() if kind not in taken), values[Object])
    return unfit


def _is_flag(options: list[Option]) -> bool:
    takes_boolean = any(isinstance(option, Constant) and isinstance(option.value, bool) for option in options)
    return takes_boolean and not any(isinstance(option, Object) for option in options)


def _close_member(sent: str) -> tuple[str, list[str]]:
    """The text that finishes the open member of the arguments, and the keys that they then have."""
    closers: list[str] = []
    keys: list[str] = []
    previous, at_key = "", False
    for token in _tokens(sent + '"'):
        if token in _CLOSERS:
            closers.append(_CLOSERS[token])
        elif token in _CLOSERS.values():
            closers.pop()
        elif token.startswith('"'):
            at_key = closers[-1] == "}" and previous != ":"
            if at_key and len(closers) == 1:
                keys.append(json.loads(token))
        previous = token
    end_of_string = '": null' if at_key else '"'
    return end_of_string + "".join(reversed(closers[1:])), keys


def _tokens(text: str) -> Iterator[str]:
    """The strings and the punctuation of JSON text."""
    without_escapes = _ESCAPE.sub("__", text)
    return (text[found.start() : found.end()] for found in _TOKEN.finditer(without_escapes))


def _options(key: str, signature: Signature | None) -> Iterator[Option]:
    for form in signature.forms if signature else ():
        shape = form.properties.get(key, form.additional)
        yield from shape.options if shape else ()
