"""The README's install command leaves a working vLLM environment sound. `make test-install` runs this file.

Each case builds a scratch environment, with the oldest xgrammar that its vLLM takes. uv links it from its cache.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OLDEST_XGRAMMAR = {"0.20.2": "0.1.32", "0.27.1": "0.2.1", "0.35.0": "0.2.9"}
(INSTALL,) = re.findall(r"^uv (pip install \. .*?)(?: +#.*)?$", (ROOT / "README.md").read_text(), re.MULTILINE)


@pytest.fixture
def shell_with(tmp_path):
    """Gives a shell in a copy of the checkout, with a new environment active."""
    clone, environment = tmp_path / "clone", tmp_path / "environment"
    shutil.copytree(ROOT, clone, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    path = os.pathsep.join([str(environment / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = {**os.environ, "PATH": path, "VIRTUAL_ENV": str(environment), "PYTHONPATH": ""}

    def shell(command, check=True):
        done = subprocess.run(["sh", "-c", command], cwd=clone, env=variables, capture_output=True, text=True)
        if done.returncode and "The user requested (constraint)" in done.stdout + done.stderr:
            pytest.skip("this machine's pip is configured with constraints that rule this vLLM out")
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout + done.stderr if done.returncode else done.stdout

    def shell_with(vllm):
        shell(f"uv venv --python {sys.executable} {environment}")
        shell(f"uv pip install pip vllm=={vllm} xgrammar=={OLDEST_XGRAMMAR[vllm]}")
        return shell

    yield shell_with
    shutil.rmtree(environment, ignore_errors=True)


def versions(shell):
    return {each["name"]: each["version"] for each in json.loads(shell("uv pip list --format=json"))}


@pytest.mark.parametrize("installer", ["uv pip", "pip"])
@pytest.mark.parametrize("vllm", OLDEST_XGRAMMAR)
def test_the_environment_stays_sound(shell_with, vllm, installer):
    shell = shell_with(vllm)
    before = versions(shell)
    shell(INSTALL.replace("uv pip", "pip").replace("pip ", f"{installer} "))
    shell(f"{installer} check")
    moved = {name for name, version in versions(shell).items() if before.get(name, version) != version}
    # The only xgrammar that both we and vLLM 0.20.2 can use asks for transformers 4.
    may_move = {"transformers", "tokenizers", "huggingface-hub", "kernels"} if vllm == "0.20.2" else set()
    assert moved <= {"xgrammar", *may_move}
    assert "tide_table" in shell("hermes-xml grammar docs/examples/request.json")
    if "transformers" in moved:
        shell("python -c 'import transformers.modeling_utils, xgrammar'")


def test_an_install_that_does_not_name_vllm_breaks_its_pins(shell_with):
    shell = shell_with("0.20.2")
    shell("uv pip install .")
    assert "apache-tvm-ffi" in shell("uv pip check", check=False)


def test_the_images_install_step(shell_with, tmp_path):
    """With no Docker: the Dockerfile's own COPY and RUN lines, beside the vLLM whose pins are the easiest to break."""
    shell, stage = shell_with("0.20.2"), tmp_path / "stage"
    dockerfile = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ").replace("/tmp/hermes-xml", str(stage))
    stage.mkdir()
    for sources_and_target in re.findall(rf"^COPY (.* {stage}\S*)$", dockerfile, re.MULTILINE):
        shell(f"cp -RP {sources_and_target}")
    (install,) = re.findall(r"^RUN (.*)$", dockerfile, re.MULTILINE)
    shell(f"unset VIRTUAL_ENV; {install}")
    shell("uv pip check && python -I -m hermes_xml.cli grammar docs/examples/request.json")
