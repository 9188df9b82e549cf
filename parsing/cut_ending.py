"""The last fragment of a streamed call that never ends.

What was sent cannot be taken back, and some clients close an open string and run the call with half its value. So each
key is given again with a value that cannot fit: the last value wins, and the tool refuses it. The text still ends
inside a string, so for every other client it is not JSON.

    {"path": "a.py", "content": "half
    ", "path": {"error": "cut off"}, "content": {"error": "cut off"}, "hermes_xml_cut": true, "hermes_xml_cut": "This …
"""

import json
import re
from collections.abc import Iterable, Iterator

from hermes_xml.grammar.schema.shapes import Array, Object, Option, String
from hermes_xml.grammar.schema.toolset import Signature

CUT_KEY = "hermes_xml_cut"
CUT_NOTICE = "This call was cut off and must not run. Write it again, in smaller parts if it was long."

_CLOSERS = {"{": "}", "[": "]"}
_ESCAPE = re.compile(r"\\.")
_TOKEN = re.compile(r'"[^"]*"|[{}\[\]:,]')


def cut_ending(sent: str, signature: Signature | None) -> str:
    """The text to send after `sent`, which is a call's arguments so far and ends inside a JSON string."""
    closing, given = _close_member(sent)
    keys = spoilable_keys(given, signature)
    members = [f"{json.dumps(key)}: {json.dumps(unfit_value(key, signature, 'cut off'))}" for key in keys]
    # Some readers drop a member whose string is open, so this key is first given whole.
    members += [f'"{CUT_KEY}": true', f'"{CUT_KEY}": "{CUT_NOTICE}']
    return ", ".join([closing, *members])


def spoilable_keys(given: Iterable[str], signature: Signature | None) -> list[str]:
    """Keys that were not given are among them, or a tool would run with their defaults."""
    declared = [key for form in signature.forms for key in form.properties] if signature else []
    return list(dict.fromkeys([*given, *declared]))


def can_spoil(signature: Signature) -> bool:
    """Whether some key of the tool has a value that cannot fit."""
    return any(_unfit_type(key, signature) for key in signature.keys)


def unfit_value(key: str, signature: Signature | None, words: str) -> object:
    """A value that holds these words, of a type that the key does not take."""
    values = {Object: {"error": words}, Array: [{"error": words}], String: words}
    return values[_unfit_type(key, signature) or Object]


def _unfit_type(key: str, signature: Signature | None) -> type | None:
    """In order of choice. A number could pass for a file descriptor, and null for a key that was left out."""
    taken = {type(option) for option in _options(key, signature)}
    return next((kind for kind in (Object, Array, String) if kind not in taken), None)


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
