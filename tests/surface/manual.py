"""What the user docs show. Only that is promised."""

import re
from functools import cache
from pathlib import Path

import benchmarks

# The checkout that is on the import path, which is the release's own while it is recorded.
ROOT = Path(benchmarks.__file__).parents[1]

_FOR_DEVELOPERS = ("architecture.md", "server.md")


@cache
def code_in_manual():
    """Each line of a code block, and each code span."""
    pages = [ROOT / "README.md", *(page for page in ROOT.glob("docs/*.md") if page.name not in _FOR_DEVELOPERS)]
    text = "\n".join(page.read_text() for page in sorted(pages))
    fence = re.compile(r"^ *```.*?\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
    prose = fence.sub("", text)
    lines = "".join(fence.findall(text)).splitlines() + re.findall(r"^    (.+)", prose, re.MULTILINE)
    return lines + re.findall(r"`([^`\n]+)`", prose)


def is_shown(word):
    return any(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", code) for code in code_in_manual())
