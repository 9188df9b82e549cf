"""The rules of our .lark files, as a mapping from each name to its body."""

import re
from functools import cache
from importlib.resources import files

_DEFINITION = re.compile(r"^(\w+): (.*(?:\n +\| .*)*)$", re.MULTILINE)


@cache
def load(*file_names: str) -> dict[str, str]:
    """The rules of our .lark files. A later file replaces rules of the same name."""
    texts = (files("hermes_xml.grammar").joinpath(name).read_text(encoding="utf-8") for name in file_names)
    return dict(rule for text in texts for rule in _DEFINITION.findall(text))


def source(rules: dict[str, str]) -> str:
    return "".join(f"{name}: {body}\n" for name, body in rules.items())
