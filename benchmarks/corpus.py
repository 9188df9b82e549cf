"""Toolsets and calls from files that the user names."""

import gzip
import json
from dataclasses import dataclass, field
from pathlib import Path

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.requests import read_request
from hermes_xml.cli.json_types import Json

FILE_HELP = 'a tool list, or JSON Lines (.jsonl, .jsonl.gz) of {"tools": [...], "calls": [{"name", "arguments"}]}'


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    tools: list[Json]
    calls: list[Json] = field(default_factory=list)
    invalid_calls: list[Json] = field(default_factory=list)


def read_cases(path: Path) -> list[Case]:
    if ".jsonl" not in path.suffixes:
        return [Case(path.name, read_request(str(path)).tools)]
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        rows = [json.loads(line) for line in data.splitlines() if line.strip()]
        return [
            Case(str(row.get("id", number)), row["tools"], row.get("calls", []), row.get("invalid_calls", []))
            for number, row in enumerate(rows, 1)
        ]
    except (OSError, EOFError, ValueError, KeyError, AttributeError) as error:
        raise CommandError(f"{path}: expected {FILE_HELP} ({error!r})") from error
