import io
import json
import sys
from dataclasses import dataclass

import pytest

from hermes_xml.cli.launch import TOOL_DRAFTS
from hermes_xml.cli.main import main
from tests.cli.proxy import forward, listen
from tests.servers import forked_server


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


@pytest.fixture
def probe(run, save, server):
    def probe(body=None, *flags, server=server, **proxy):
        flags = (*flags, "--request", save(body)) if body else flags
        if not proxy:
            return run("probe", f"{server.url}/v1/", "--json", *flags)
        with listen(forward(server.url, **proxy)) as (url, _):
            return run("probe", url, "--json", *flags)

    return probe


@pytest.fixture(scope="session")
def agents_server(tmp_path_factory):
    """With capture, and with drafts from the tools."""
    environment = {"HERMES_XML_CAPTURE": str(tmp_path_factory.mktemp("captures"))}
    with forked_server(*TOOL_DRAFTS, env=environment) as running:
        yield running
