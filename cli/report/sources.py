"""Find the captures and the logs under the paths that were given, and read them one at a time."""

import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import STDIN
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.report.incidents import Incident, Record, incidents_in_capture
from hermes_xml.cli.report.logs import LogReader
from hermes_xml.protocol.capture import FILE_NAME, FORMAT, PARTIAL_SUFFIX, CaptureError

_LONGEST_LINE = 2**20
"""Ours are far shorter. A logged prompt, or a progress bar, may be any length."""


class Sources:
    """A turn that has both a capture and a line in a log counts once, as the capture tells it."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.captures = self.logs = self.unread_lines = 0
        self.skipped: list[Json] = []
        self._files = list({file.resolve(): file for path in paths for file in self._files_at(path)}.values())
        self._captured: dict[str, list[Incident]] = {}

    def records(self) -> Iterator[Record]:
        captures = dict.fromkeys(filter(_is_capture, self._files))
        for file in (*captures, *(file for file in self._files if file not in captures)):
            try:
                if file in captures:
                    self._read_capture(file)
                else:
                    yield from map(self._with_its_capture, self._in_log(file))
            except (CommandError, CaptureError, OSError) as error:
                self._skip(file, str(getattr(error, "strerror", None) or error).removeprefix(f"{file}:").strip())
        yield from map(Record, self._captured.values())

    def _files_at(self, path: str) -> list[Path]:
        if path != STDIN and not os.path.lexists(path):
            raise CommandError(f"{path}: No such file or directory, or no permission to look for it")
        if not os.path.isdir(path):
            return [Path(path)]
        folders = os.walk(path, onerror=lambda error: self._skip(Path(error.filename), str(error.strerror)))
        files = (Path(folder, name) for folder, _, names in folders for name in names)
        return sorted(file for file in files if file.is_file() and file.suffix != PARTIAL_SUFFIX)

    def _read_capture(self, file: Path) -> None:
        name = file.name if FILE_NAME.match(file.name) else str(file)
        if name not in self._captured:  # Else it is a copy in another folder.
            self._captured[name] = incidents_in_capture(str(file))
            self.captures += 1

    def _with_its_capture(self, record: Record) -> Record:
        if record.capture not in self._captured:
            return record
        incidents, self._captured[record.capture] = self._captured[record.capture], []
        return record._replace(incidents=incidents, is_counted_turn=record.is_counted_turn and bool(incidents))

    def _in_log(self, file: Path) -> Iterator[Record]:
        is_stdin = str(file) == STDIN
        written = datetime.now() if is_stdin else datetime.fromtimestamp(file.stat().st_mtime)
        reader = LogReader("<stdin>" if is_stdin else str(file), written)
        stream: Any = sys.stdin.buffer if is_stdin else (gzip.open if file.suffix == ".gz" else open)(file, "rb")
        try:
            with io.BufferedReader(stream) as buffered:
                yield from reader.records(_lines(buffered))
        except (EOFError, zlib.error) as error:
            self._skip(file, f"only the part after some damage: {error}")
        self.unread_lines += reader.unread
        if reader.has_our_lines:
            self.logs += 1
        else:
            self._skip(file, "it is no capture, and has no line of hermes-xml's")

    def _skip(self, file: Path, reason: str) -> None:
        self.skipped.append({"path": str(file), "reason": reason})


def _is_capture(file: Path) -> bool:
    """A log may be named `.json` too. Its first line is a whole object, which names no format of ours."""
    if file.suffix.lower() != ".json":
        return False
    with suppress(OSError), file.open("rb") as stream:
        first_line = next(_lines(stream), "").strip()
        return FORMAT in first_line or not first_line.endswith("}")
    return True


def _lines(stream: io.BufferedReader) -> Iterator[str]:
    """The start of each line. A log that was truncated in use begins with zeros, which are no sign of an encoding."""
    encoding = json.detect_encoding(stream.peek(4)[:4].lstrip(b"\0"))
    text = io.TextIOWrapper(stream, encoding, errors="replace", newline="")
    starts_line = True
    for piece in iter(partial(text.readline, _LONGEST_LINE), ""):
        yield piece if starts_line else piece[-1:]  # That may be the line's end, which is counted.
        starts_line = piece.endswith(("\n", "\r"))
