import re
import subprocess
import sys
from pathlib import Path

import tomllib
import yaml

ROOT = Path(__file__).parents[2]
COMPOSE = ROOT / "deploy/compose.yaml"


def validate(*paths):
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec", *paths]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_compose_file_fits_the_compose_schema(tmp_path):
    result = validate(COMPOSE)
    assert result.returncode == 0, result.stdout + result.stderr
    misspelt = tmp_path / "compose.yaml"
    misspelt.write_text(COMPOSE.read_text().replace("volumes:", "volume:"))
    assert "'volume'" in validate(misspelt).stdout


def test_the_image_gets_all_that_the_package_is_built_from():
    build = yaml.safe_load(COMPOSE.read_text())["services"]["vllm"]["build"]
    context = (COMPOSE.parent / build["context"]).resolve()
    lines = re.findall(r"^COPY (.*) \S+$", (context / build["dockerfile"]).read_text(), re.MULTILINE)
    copied = {source for line in lines for source in line.split()}
    assert all((context / source).exists() for source in copied)
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = [config["project"]["readme"], *config["project"]["license-files"], "pyproject.toml"]
    linked = [path.resolve().name for path in (ROOT / "src/hermes_xml").iterdir() if path.is_symlink()]
    assert "server" in linked
    assert copied >= {*needed, *linked, "src"}
