import io
import json
import sys
from dataclasses import dataclass

import pytest

from hermes_xml.cli.main import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(capsys, monkeypatch):
    """Run `hermes-xml` in this process."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        code = main([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture
def save(tmp_path):
    """Write bytes, text or a JSON value to a file, and return its path."""

    def save(content, name="input.json"):
        if not isinstance(content, bytes | str):
            content = json.dumps(content, indent=2)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save
