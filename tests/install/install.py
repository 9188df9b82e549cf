"""The README's install line changes nothing but xgrammar. `make test-install` runs this file.

Each vLLM starts with the oldest xgrammar that it takes. `make test-versions` tries the line beside the other versions.
"""

import os
import re

import pytest

from tests.install.scratch import INSTALL, ROOT, ShellError, scratch

OLDEST_XGRAMMAR = {"0.20.2": "0.1.32", "0.25.1": "0.2.1", "0.27.1": "0.2.1", "0.33.0": "0.2.8", "0.36.0": "0.2.9"}
# The only xgrammar that these can load asks for transformers 4, and runs beside 5.
FALSE_CONFLICT = {"0.20.2", "0.25.1"}

PYTHON_OF_IMAGE = os.environ.get("PYTHON_3_14") or "3.14"
"""vLLM's image has this version. uv finds or downloads it, unless the variable names an interpreter."""

GRAMMAR = "hermes-xml grammar docs/examples/request.json --level types"
START_UP = (
    "python -c 'from vllm.plugins import load_general_plugins; from vllm.parser import ParserManager; "
    'load_general_plugins(); ParserManager.get_parser("hermes_xml", "hermes_xml", True)\''
)


@pytest.fixture
def shell(tmp_path):
    with scratch(tmp_path) as shell:
        yield shell


def add_vllm(shell, vllm):
    shell.run(f"uv pip install pip vllm=={vllm} xgrammar=={OLDEST_XGRAMMAR[vllm]} 'transformers>=5'")


def failure_of(shell, command):
    with pytest.raises(ShellError) as failure:
        shell.run(command)
    return str(failure.value)


def conflicts(shell):
    """Each package with an unmet requirement, and what it requires."""
    return set(re.findall(r"`(\S+)` requires `([\w-]+)", shell.run("uv pip check 2>&1 || true")))


@pytest.mark.parametrize("installer", ["uv pip", "pip"])
@pytest.mark.parametrize("vllm", OLDEST_XGRAMMAR)
def test_only_xgrammar_moves(shell, vllm, installer):
    add_vllm(shell, vllm)
    install = INSTALL.replace("uv pip", installer)
    assert shell.moved_by(install) <= {"xgrammar"}
    assert conflicts(shell) == ({("xgrammar", "transformers")} if vllm in FALSE_CONFLICT else set())
    assert "tide_table" in shell.run(f"{GRAMMAR} --ebnf")
    assert shell.moved_by(install) == set(), "an upgrade of the plugin runs the line again"


def test_start_up_gives_the_command_that_mends_an_old_xgrammar(shell):
    add_vllm(shell, "0.20.2")
    assert shell.moved_by("uv pip install .") == set()
    (command,) = re.findall(r"^ImportError: .* has 0.1.32. Run: (.*)$", failure_of(shell, START_UP), re.M)
    assert shell.moved_by(command) == {"xgrammar"}
    shell.run(START_UP)


def test_with_no_vllm_the_commands_work_or_say_what_they_lack(shell):
    assert "no vLLM" in shell.run(INSTALL)
    assert not {"torch", "xgrammar"} & set(shell.versions())
    assert "tide_table" in shell.run(GRAMMAR)
    for command in (f"{GRAMMAR} --ebnf", "hermes-xml demo"):
        assert re.fullmatch(r"hermes-xml: .* Run: uv pip install .*xgrammar.*\n", failure_of(shell, command))


def test_the_transformers_extra_needs_no_vllm(shell):
    shell.run("uv pip install '.[transformers]'")
    shell.run("python -c 'from hermes_xml.logits import ToolCallLogitsProcessor'")
    assert "vllm" not in shell.versions()


def test_the_images_install_step(shell, tmp_path):
    """With no Docker: the Dockerfile's own COPY and RUN lines, beside the vLLM whose pins are the hardest to keep."""
    add_vllm(shell, "0.25.1")
    stage = tmp_path / "stage"
    dockerfile = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ").replace("/tmp/hermes-xml", str(stage))
    stage.mkdir()
    for sources_and_target in re.findall(rf"^COPY (.* {stage}\S*)$", dockerfile, re.MULTILINE):
        shell.run(f"cp -RP {sources_and_target}")
    (install,) = re.findall(r"^RUN (.*)$", dockerfile, re.MULTILINE)
    assert shell.moved_by(f"unset VIRTUAL_ENV; {install}") == {"xgrammar"}
    assert "tide_table" in shell.run(f"{GRAMMAR} --ebnf")


def test_a_server_runs_on_the_python_of_vllms_image(tmp_path):
    with scratch(tmp_path, PYTHON_OF_IMAGE) as shell:
        assert shell.run("python --version").startswith("Python 3.14.")
        add_vllm(shell, "0.36.0")
        assert shell.moved_by(INSTALL) <= {"xgrammar"}
        shell.run("uv pip install pytest hypothesis")
        shell.run("python -m pytest -q --tb=short tests/versions/live.py tests/live/test_offline.py")
