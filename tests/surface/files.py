"""What an install registers."""

from importlib.metadata import EntryPoint
from importlib.resources import files

import tomllib

from tests.surface.manual import ROOT


def packaging():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    facts = {
        "name": project["name"],
        "requires-python": project["requires-python"],
        "extras": sorted(project["optional-dependencies"]),
        "installed template": (files("hermes_xml.grammar") / "chat_template.jinja").is_file(),
    }
    for group, entries in {"console_scripts": project["scripts"], **project["entry-points"]}.items():
        facts[group] = [name for name, target in entries.items() if callable(EntryPoint(name, target, group).load())]
    return facts
