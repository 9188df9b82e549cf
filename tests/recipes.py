"""The compose files in deploy/, read as Compose reads them with no variable set."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Recipe:
    command: list
    environment: dict
    """None for a variable that is only passed on."""
    vllm: str

    def flag(self, name):
        return next((word.partition("=")[2] for word in self.command if word.startswith(f"--{name}=")), None)

    @property
    def draft_method(self):
        return json.loads(self.flag("speculative-config") or "{}").get("method")


def read_recipe(path):
    service = yaml.safe_load(re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", path.read_text()))["services"]["vllm"]
    base = read_recipe(path.with_name(service["extends"]["file"])) if "extends" in service else Recipe([], {}, "")
    settings = (line.partition("=") for line in service.get("environment", ()))
    environment = {name: value or None for name, _, value in settings}
    vllm = service["build"]["args"]["VLLM_VERSION"] if "build" in service else base.vllm
    return Recipe(service["command"], base.environment | environment, vllm)


def page(name):
    """With each command on one line."""
    return (ROOT / "docs" / name).read_text().replace("\\\n", " ")


RECIPES = {path.name: read_recipe(path) for path in sorted(ROOT.glob("deploy/*.yaml"))}
FIRST = "agents.yaml"
