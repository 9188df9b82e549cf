"""Find the captures and the logs under the paths that were given, and read them one at a time."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import STDIN
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.report.captures import incidents_in_capture
from hermes_xml.cli.report.incident import Incident
from hermes_xml.cli.report.logs import LogReader
from hermes_xml.protocol.capture import CaptureError

_LONGEST_LINE = 2**20
"""Ours are far shorter. A logged prompt, or a progress bar, may be any length."""


class Sources:
    """Captures are read first, so that a log's line about one of them is not counted again."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.captures = self.logs = 0
        self.skipped: list[Json] = []
        self._files = list({file.resolve(): file for path in paths for file in _files_at(path)}.values())
        self._capture_names: set[str] = set()

    def incidents(self) -> Iterator[Incident]:
        for file in sorted(self._files, key=lambda file: not _is_capture(file)):
            try:
                yield from self._in_capture(file) if _is_capture(file) else self._in_log(file)
            except (CommandError, CaptureError, OSError, EOFError, zlib.error) as error:
                self._skip(file, str(getattr(error, "strerror", None) or error).removeprefix(f"{file}:").strip())

    def _in_capture(self, file: Path) -> Iterator[Incident]:
        incidents = incidents_in_capture(str(file))
        self.captures += 1
        self._capture_names.add(file.name)
        yield from incidents

    def _in_log(self, file: Path) -> Iterator[Incident]:
        is_stdin = str(file) == STDIN
        written = datetime.now() if is_stdin else datetime.fromtimestamp(file.stat().st_mtime)
        reader = LogReader("<stdin>" if is_stdin else str(file), written, self._capture_names)
        stream: Any = sys.stdin.buffer if is_stdin else (gzip.open if file.suffix == ".gz" else open)(file, "rb")
        with io.BufferedReader(stream) as buffered:
            yield from reader.incidents(_lines(buffered))
        if reader.has_our_lines:
            self.logs += 1
        else:
            self._skip(file, "it has no line of hermes-xml's, and a capture's name ends in .json")

    def _skip(self, file: Path, reason: str) -> None:
        self.skipped.append({"path": str(file), "reason": reason})


def _files_at(path: str) -> list[Path]:
    given = Path(path)
    if given.is_dir():  # A `.part` is a capture that is still being written.
        return sorted(file for file in given.rglob("*") if file.is_file() and file.suffix != ".part")
    if path != STDIN and not given.exists():
        raise CommandError(f"{path}: No such file or directory")
    return [given]


def _is_capture(file: Path) -> bool:
    return file.suffix.lower() == ".json"


def _lines(stream: io.BufferedReader) -> Iterator[str]:
    """The start of each line."""
    text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors="replace", newline="\n")
    starts_line = True
    for piece in iter(partial(text.readline, _LONGEST_LINE), ""):
        if starts_line:
            yield piece
        starts_line = piece.endswith("\n")
