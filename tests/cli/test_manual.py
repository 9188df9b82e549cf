"""The manual says what the commands do, names each setting, and has no dead link."""

import re
import shlex
from pathlib import Path

import pytest

from hermes_xml.protocol.options import SETTINGS

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/commands.md").read_text()
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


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


def test_every_setting_is_listed():
    page = (ROOT / "docs/options.md").read_text()
    names = [name for setting in SETTINGS for name in (setting.variable, setting.xarg) if name]
    assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert dead_links(page) == []


def test_a_dead_link_would_show(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `tool`'s name\n[a](#a-tools-name) [b](page.md#gone) [c](gone.md)\n```\n# Gone\n```\n")
    assert dead_links(page) == ["page.md#gone", "gone.md"]


def dead_links(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", outside_code_blocks(page))
    return [link for link in links if not resolves(page, link)]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", outside_code_blocks(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def outside_code_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
