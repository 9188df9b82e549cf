"""Rewrite one value as strict JSON while it arrives.

It takes Python's literals, single quotes, bare keys, trailing commas, an array's last object without its brace, and raw
line breaks and backslashes in strings. Numbers keep their digits. It adds no missing comma or quote, since that would
be a guess.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from hermes_xml.parsing.json_paths import PATH_TEXT, looks_like_path, may_begin_path, raw_path

MAX_DEPTH = 200

_LITERALS = {"true": "true", "false": "false", "null": "null", "none": "null"}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_WORD = re.compile(r"[\w.+$-]+")
_SPACE = re.compile(r"[ \t\r\n]+")
_PLAIN = {'"': re.compile(r'[^"\\\x00-\x1f]+'), "'": re.compile(r"""[^'"\\\x00-\x1f]+""")}
_PARTIAL_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{0,4}|x[0-9a-fA-F]{0,2}|U[0-9a-fA-F]{0,8})")
_ESCAPE_LENGTHS = {"u": 6, "x": 4, "U": 10}
_CLOSERS = {"{": "}", "[": "]", "(": ")"}


class _Wants(Enum):
    VALUE = auto()
    KEY = auto()
    COLON = auto()
    COMMA = auto()


@dataclass
class _String:
    """What is known of the string that is being read."""

    tail: str = ""
    """Its last three characters."""
    held: list[str] | None = None
    """The text from a backslash that may begin a path."""
    has_raw_backslash: bool = False
    has_control_escape: bool = False


class LooseJson:
    """Reads one value in pieces. `pieces` is the strict JSON so far, and `repaired` says that it differs."""

    def __init__(self) -> None:
        self.done = False
        self.failed = False
        self.repaired = False
        self.pieces: list[str] = []
        self.open_pieces = 0
        """This many pieces end inside an open string."""
        self._wants = _Wants.VALUE
        self._stack: list[str] = []
        self._separator = ""
        self._quote = ""
        self._text = _String()
        self._escape = ""
        self._word: list[str] = []
        self._has_path = self._has_path_read_as_json = False

    @property
    def in_string(self) -> bool:
        return bool(self._quote) and not self.failed

    @property
    def between_members(self) -> bool:
        """Whether closing brackets alone would finish the value."""
        return self._wants is _Wants.COMMA and not self._quote

    def feed(self, text: str, index: int = 0) -> int:
        """Read from `index` until the value is done or has failed. Returns where it stopped."""
        while index < len(text) and not (self.done or self.failed):
            if self._text.held is not None:
                index = self._path(self._text.held, text, index)
            elif self._quote and text[index] == "\\" and not self._escape and may_begin_path(self._text.tail):
                self._text.held = []
            elif self._quote:
                index = self._string(text, index)
            elif match := _WORD.match(text, index):
                self._word.append(match[0])
                index = match.end()
            elif self._word:
                self._end_word()
            elif match := _SPACE.match(text, index):
                index = match.end()
            else:
                self._punctuation(text[index])
                if not self.failed:
                    index += 1
        return index

    def finish(self) -> str | None:
        """The text has ended. Returns the strict JSON, if that is one whole value."""
        self._end_word()
        return "".join(self.pieces) if self.done and not self.failed else None

    def closing(self) -> str:
        """What makes the pieces so far valid JSON."""
        in_key = self._wants is _Wants.KEY and self._quote
        lacks_value = in_key or self._wants is _Wants.COLON or (self._separator == ": " and not self._quote)
        quote = '"' if self._quote else ""
        value = ": null" if lacks_value else ""
        return quote + value + "".join(reversed(self._stack)).replace(")", "]")

    def _end_word(self) -> None:
        """A number or a literal ends only with what follows it, or with the text."""
        word = "".join(self._word)
        self._word.clear()
        if not word:
            return
        strict = word if _NUMBER.fullmatch(word) else _LITERALS.get(word.lower())
        if self._wants is _Wants.KEY:
            strict = json.dumps(word, ensure_ascii=False)
        if strict is None or self._wants not in (_Wants.KEY, _Wants.VALUE):
            self.failed = True
            return
        self.repaired |= strict != word
        self._begin(strict)
        self._end_item()

    def _begin(self, text: str) -> None:
        self.pieces.append(self._separator + text)
        self._separator = ""

    def _end_item(self) -> None:
        self._wants = _Wants.COLON if self._wants is _Wants.KEY else _Wants.COMMA
        self.done = not self._stack

    def _punctuation(self, char: str) -> None:
        wants = self._wants
        if char in "\"'" and wants in (_Wants.KEY, _Wants.VALUE):
            self.repaired |= char == "'"
            self._quote, self._text = char, _String()
            self._begin('"')
            self.open_pieces = len(self.pieces)
        elif char in _CLOSERS and wants is _Wants.VALUE and len(self._stack) < MAX_DEPTH:
            self.repaired |= char == "("
            self._begin(char.replace("(", "["))
            self._stack.append(_CLOSERS[char])
            self._wants = _Wants.KEY if char == "{" else _Wants.VALUE
        elif char == ":" and wants is _Wants.COLON:
            self._separator, self._wants = ": ", _Wants.VALUE
        elif char == "," and wants is _Wants.COMMA:
            self._separator, self._wants = ", ", _Wants.KEY if self._stack[-1] == "}" else _Wants.VALUE
        elif self._stack[-1:] == [char] and wants is not _Wants.COLON and self._separator != ": ":
            self.repaired |= bool(self._separator)
            self._separator, self._wants = "", _Wants.VALUE
            self.pieces.append(self._stack.pop().replace(")", "]"))
            self._end_item()
        elif char == "]" and wants is _Wants.COMMA and self._stack[-1] == "}" and "]" in self._stack:
            self.repaired = True
            self._punctuation("}")
            self._punctuation("]")
        else:
            self.failed = True

    def _path(self, held: list[str], text: str, index: int) -> int:
        """Hold what may be a path until it ends, and then read it as one or as JSON."""
        if match := PATH_TEXT.match(text, index):
            held.append(match[0])
            return match.end()
        string, written = self._text, "".join(held)
        string.held = None
        # An odd backslash at the end escapes the quote after it.
        escapes_quote = text[index] in ('"', self._quote) and (len(written) - len(written.rstrip("\\"))) % 2 == 1
        path = raw_path(string.tail, written[:-1] if escapes_quote else written, self._has_path)
        self._has_path_read_as_json |= path is None and looks_like_path(string.tail, written)
        if path is not None:
            # No path holds a quote. So where it is the whole string, that backslash ends a folder's name.
            ends_folder = escapes_quote and len(string.tail) <= len("C:") and not path.endswith(" ")
            self._has_path = string.has_raw_backslash = True
            self.failed = self._has_path_read_as_json  # which then was none
            self._add_loose(path + "\\" if ends_folder else path)
            written = "\\" if escapes_quote and not ends_folder else ""
        done = 0
        while done < len(written):
            done = self._string(written, done)
        return index

    def _string(self, text: str, index: int) -> int:
        char = text[index]
        if self._escape:
            return index + 1 if self._continue_escape(char) else index
        if match := _PLAIN[self._quote].match(text, index):
            self._add(match[0])
            return match.end()
        if char == self._quote and self._text.has_raw_backslash and self._text.has_control_escape:
            self.failed = True  # where one backslash is text, the `\n` beside it may be too
            return index
        if char == self._quote:
            self._quote = ""
            self.pieces.append('"')
            self._end_item()
        elif char == "\\":
            self._escape = char
        else:
            self._add_loose(char)
        return index + 1

    def _continue_escape(self, char: str) -> bool:
        """Returns whether `char` belongs to the escape."""
        begun, escape = self._escape, self._escape + char
        self._escape = ""
        if begun == "\\" and char in '"\\/bfnrt':
            self._text.has_control_escape |= char.isalpha()
            self._add(escape)
            self._text.tail = " "  # the letter of an escape is no drive's
        elif escape == "\\'":
            self._add_loose("'")
        elif not _PARTIAL_ESCAPE.fullmatch(escape):
            self._text.has_raw_backslash = True
            self._add_loose(begun)  # no escape at all, as in "\d+": the backslash is text
            return False
        elif len(escape) < _ESCAPE_LENGTHS[escape[1]]:
            self._escape = escape
        elif escape[1] == "u":
            self._add(escape)
        else:
            code = int(escape[2:], 16)
            self._add_loose(chr(code) if code < 0xD800 or 0xDFFF < code <= 0x10FFFF else escape)
        return True

    def _add_loose(self, text: str) -> None:
        self.repaired = True
        self._add(escape_text(text))

    def _add(self, text: str) -> None:
        self._text.tail = (self._text.tail + text[-3:])[-3:]
        self.pieces.append(text)
        self.open_pieces = len(self.pieces)


def escape_text(text: str) -> str:
    """Text as it stands inside a JSON string."""
    return without_surrogates(json.encoder.encode_basestring(text)[1:-1])


def without_surrogates(text: str) -> str:
    """A lone surrogate cannot be sent as UTF-8, so it is written as its escape."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def json_string(text: str) -> str:
    return f'"{escape_text(text)}"'


def json_object(pairs: Iterable[tuple[str, str]]) -> str:
    """An object of keys, and of values that are JSON already."""
    return "{" + ", ".join(f"{json_string(key)}: {value}" for key, value in pairs) + "}"


def strict_json(text: str) -> str | None:
    """`text` as strict JSON, if it is one value and nothing else."""
    reader = LooseJson()
    rest = text[reader.feed(text) :]
    return None if rest.strip() else reader.finish()


def loads(text: str) -> Any:
    # Python refuses to convert an integer of thousands of digits.
    return json.loads(text, parse_int=lambda digits: int(digits[:4000]))


def items(container: str) -> list[str]:
    """The text of each item of an array that `LooseJson` wrote, or of each key and value of an object."""
    decode = json.JSONDecoder(parse_int=str).raw_decode
    found, index = [], 1
    while index < len(container) - 1:
        _, end = decode(container, index)
        found.append(container[index:end])
        index = end + len(", ")
    return found


def members(container: str) -> list[tuple[str, str]]:
    found = items(container)
    return [(loads(key), value) for key, value in zip(found[::2], found[1::2], strict=True)]
