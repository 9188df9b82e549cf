"""Text and JSON from a file or standard input, however it was saved. Every error names the file and the line."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hermes_xml.cli.errors import CommandError

STDIN = "-"

_DECODER = json.JSONDecoder()
# A byte order mark stands between documents where files were joined with `cat`.
_BETWEEN_DOCUMENTS = re.compile(r"[\s\ufeff]*")
_BETWEEN_MEMBERS = re.compile(r"[\s,:]*")
# An MCP server that speaks HTTP wraps its replies as server-sent events, and a chat window wraps JSON in a code fence.
_FRAMING_STARTS = ("event:", "data:", "id:", "```")
_FRAMING = re.compile(r"^(?:data:|(?:event|id|retry)?:.*|```.*)", re.MULTILINE)


@dataclass(frozen=True)
class TextFile:
    """A file's text, and its name for messages."""

    name: str
    text: str

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


@dataclass(frozen=True)
class Node:
    """A JSON value that can say where in its file it stands."""

    value: Any
    source: TextFile
    document_offset: int
    path: tuple[str | int, ...] = ()

    def child(self, key: str | int) -> "Node":
        return Node(self.value[key], self.source, self.document_offset, (*self.path, key))

    def items(self) -> list["Node"]:
        return [self.child(index) for index in range(len(self.value))]

    def first_key(self, keys: tuple[str, ...]) -> str | None:
        """The first of `keys` that this is an object with, and that is not null."""
        if not isinstance(self.value, dict):
            return None
        return next((key for key in keys if self.value.get(key) is not None), None)

    @property
    def place(self) -> str:
        offset = self.document_offset
        for step in self.path:
            offset = dict(_member_offsets(self.source.text, offset))[step]
        return f"{self.source.name}:{self.source.line_at(offset)}"

    def error(self, cause: str) -> CommandError:
        return CommandError(f"{self.place}: {cause}")


def read_text(path: str) -> TextFile:
    """Read UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Line ends stay as they are."""
    name = "<stdin>" if path == STDIN else path
    try:
        data = sys.stdin.buffer.read() if path == STDIN else Path(path).read_bytes()
    except OSError as error:
        raise CommandError(f"{name}: {error.strerror}") from error
    try:
        return TextFile(name, data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise CommandError(
            f"{name}:{line}: byte 0x{error.object[error.start]:02x} is not {error.encoding.upper()}; "
            "save the file as UTF-8"
        ) from error


def read_json(path: str) -> list[Node]:
    return json_documents(read_text(path))


def json_documents(source: TextFile) -> list[Node]:
    """The documents of a JSON or JSON Lines file: at least one."""
    text = source.text.replace("\r\n", "\n").replace("\r", "\n")
    if text.lstrip().startswith(_FRAMING_STARTS):
        text = _FRAMING.sub(lambda framing: " " * len(framing[0]), text)
    source = TextFile(source.name, text)
    documents = []
    offset = _skip(_BETWEEN_DOCUMENTS, text, 0)
    while offset < len(text):
        value, end = _decode(source, offset)
        documents.append(Node(value, source, offset))
        offset = _skip(_BETWEEN_DOCUMENTS, text, end)
    if not documents:
        raise CommandError(f"{source.name}:1: the file is empty")
    return documents


def refuse_shared_stdin(*paths: str | None) -> None:
    if paths.count(STDIN) > 1:
        raise CommandError("only one input can come from standard input; name a file for the other")


def _decode(source: TextFile, offset: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(source.text, offset)
    except json.JSONDecodeError as error:
        raise CommandError(f"{source.name}:{error.lineno}:{error.colno}: not JSON: {_explain(error)}") from error
    except RecursionError as error:
        raise CommandError(f"{source.name}:{source.line_at(offset)}: the JSON is nested too deeply") from error
    except ValueError as error:
        raise CommandError(f"{source.name}:{source.line_at(offset)}: a number has too many digits") from error


def _explain(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not rest.strip():
        return "the file ends in the middle of a value"
    if rest.startswith(("]", "}")) and before.endswith(","):
        return f"remove the comma before this {rest[0]}"
    if rest.startswith(("//", "/*", "#")):
        return "remove this comment"
    if rest.startswith(("'", "\u201c", "\u201d", "True", "False", "None")):
        return 'write strings in straight "double quotes", and true, false and null in lower case'
    return f"{error.msg.removesuffix(' at')}, at {rest.splitlines()[0][:30]!r}"


def _member_offsets(text: str, offset: int) -> Iterator[tuple[str | int, int]]:
    """The key and the offset of each member of the array or object at `offset`."""
    is_object = text[offset] == "{"
    offset, index = offset + 1, 0
    while text[offset := _skip(_BETWEEN_MEMBERS, text, offset)] not in "]}":
        key: str | int = index
        if is_object:
            key, offset = _DECODER.raw_decode(text, offset)
            offset = _skip(_BETWEEN_MEMBERS, text, offset)
        yield key, offset
        offset, index = _DECODER.raw_decode(text, offset)[1], index + 1


def _skip(filler: re.Pattern[str], text: str, offset: int) -> int:
    match = filler.match(text, offset)
    return match.end() if match else offset
