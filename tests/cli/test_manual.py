"""The README and docs/commands.md say what the commands do."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/commands.md").read_text()


@pytest.mark.parametrize("command", ["check", "parse"])
def test_the_output_shown_is_the_real_one(run, monkeypatch, command):
    arguments, output = re.search(rf"\$ hermes-xml ({command} .*?)\n(.*?)```", PAGE, re.DOTALL).groups()
    monkeypatch.chdir(ROOT)
    assert run(*shlex.split(arguments)).out == output


def test_the_report_shown_is_the_real_one(run, monkeypatch):
    path, output = re.search(r"\$ hermes-xml report (.*?)\n(.*?)```", PAGE, re.DOTALL).groups()
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("COLUMNS", "120")
    year = re.compile(r"\d{4}-")  # A log's year is told from its file's.
    assert year.sub("", run("report", path).out) == year.sub("", output)


def test_every_finding_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "cli").glob("**/*.py"))
    codes = set(re.findall(r'CheckFinding\(\s*"(?:error|warning|note)",\s*"(\w+)"', source))
    assert len(codes) > 15
    assert [code for code in codes if f"`{code}`" not in PAGE] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", readme.partition("## Manual")[2]))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_one_install_command_stands_everywhere():
    command = "uv pip install . && hermes-xml upgrade-xgrammar"
    for path in ("README.md", "docs/deployment.md", "deploy/Dockerfile"):
        text = (ROOT / path).read_text()
        assert text.count("uv pip install") == text.count(command) == 1
