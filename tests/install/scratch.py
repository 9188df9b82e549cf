"""A scratch environment with one vLLM, beside a copy of the checkout. uv links its packages from its cache."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
INSTALL = re.search(r"^```sh\n(.*?)(?: +#.*)?$", (ROOT / "README.md").read_text(), re.MULTILINE)[1]
"""The first line of the README's first shell block."""


class ShellError(Exception):
    """Its text is the command's output."""


class Scratch:
    """A shell in the copy, with the environment active."""

    def __init__(self, clone, environment):
        self._clone = clone
        path = os.pathsep.join([str(environment / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        self._variables = {**os.environ, "PATH": path, "VIRTUAL_ENV": str(environment), "PYTHONPATH": ""}

    def run(self, command):
        done = subprocess.run(command, shell=True, cwd=self._clone, env=self._variables, capture_output=True, text=True)
        if done.returncode:
            raise ShellError(done.stdout + done.stderr)
        return done.stdout

    def versions(self):
        return {each["name"]: each["version"] for each in json.loads(self.run("uv pip list --format=json"))}

    def moved_by(self, command):
        """Run it, and name the packages that it changed or removed."""
        before = self.versions()
        self.run(command)
        after = self.versions()
        return {name for name in before if after.get(name) != before[name]}


@contextmanager
def scratch(folder, python=sys.executable):
    """The environment starts empty. It and the copy are made in `folder`, and removed after use."""
    clone, environment = folder / "clone", folder / "environment"
    try:
        shutil.copytree(ROOT, clone, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
        shell = Scratch(clone, environment)
        shell.run(f"uv venv --python '{python}' '{environment}'")
        yield shell
    finally:
        shutil.rmtree(clone, ignore_errors=True)
        shutil.rmtree(environment, ignore_errors=True)
