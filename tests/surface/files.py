"""The files that deployments name, and what an install registers."""

import re
from importlib.metadata import EntryPoint
from importlib.resources import files
from pathlib import Path

import tomllib
import yaml

import benchmarks

# The checkout that is on the import path, which is the release's own while it is recorded.
ROOT = Path(benchmarks.__file__).parents[1]

_PATHS = (
    "deploy/Dockerfile",
    "deploy/compose.yaml",
    "docs/examples/output.txt",
    "docs/examples/request.json",
    "grammar/chat_template.jinja",
    "grammar/hermes_xml.lark",
)


def packaging():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    facts = {
        "name": project["name"],
        "requires-python": project["requires-python"],
        "extras": sorted(project["optional-dependencies"]),
        "files": [path for path in _PATHS if (ROOT / path).is_file()],
        "installed template": (files("hermes_xml.grammar") / "chat_template.jinja").is_file(),
    }
    for group, entries in {"console_scripts": project["scripts"], **project["entry-points"]}.items():
        for name, target in entries.items():
            facts[f"{group}: {name}"] = target if callable(EntryPoint(name, target, group).load()) else None
    return facts


def deployment():
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    compose = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())
    service = compose["services"]["vllm"]
    return {
        "image arguments": re.findall(r"^ARG (\S+)", dockerfile, re.MULTILINE),
        "image entry point": re.findall(r"^ENTRYPOINT (.*)", dockerfile, re.MULTILINE),
        "image files": re.findall(r"^COPY (.* /etc/\S+)", dockerfile, re.MULTILINE),
        "compose name": compose["name"],
        "compose build arguments": [f"{name}={value}" for name, value in service["build"]["args"].items()],
        "compose model": service["command"][0],
        "compose flags": service["command"][1:],
        **{f"compose {key}": service[key] for key in ("environment", "ports", "volumes")},
    }
