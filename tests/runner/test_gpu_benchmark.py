"""`make bench-gpu` with its tiny shape, on vLLM's own model runner on the CPU. No time is judged."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.gpu.server import Setup, write_model
from benchmarks.gpu.shapes import SHAPES
from benchmarks.gpu.workloads import FULL
from benchmarks.real_runner import real_runner_environment
from benchmarks.results import RESULTS
from benchmarks.versions import vllm_before
from hermes_xml.cli.launch import CPU_FLAGS, cpu_environment

pytestmark = [pytest.mark.long, pytest.mark.skipif(vllm_before("0.36"), reason="the benchmark needs vLLM 0.36")]


def run_benchmark(name, *arguments):
    command = [sys.executable, "-m", "benchmarks.gpu", "--shape", "tiny", *arguments]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert ended.stdout.startswith("### hermes-xml on the tiny shape: random weights, scripted tokens")
    return ended.stdout, json.loads((RESULTS / f"{name}.json").read_text())


def test_every_check_passes_and_every_mask_is_timed_with_and_without_mtp():
    block, result = run_benchmark("gpu-tiny")
    assert "Checks passed (no drafts and MTP)" in block and "A neighbour's longest gap" in block
    for server in result["servers"].values():
        assert list(server["checks"].values()) == [None] * 7
        (row,) = server["waves"]
        assert list(row["tokens_per_second"]) == ["no mask", "default", "types", "stock"]
    assert 2 < result["servers"]["MTP"]["tokens_per_pass"] < 3.8  # Some drafts are wrong, and most are right.


def test_our_drafts_are_timed_against_suffix():
    block, result = run_benchmark("gpu-tiny-drafts", "--drafts")
    assert "than `suffix`" in block
    # The tiny vocabulary spells a correction in bytes, and the script does not, so neither method need win.
    tokens_per_pass = result["drafts"]["tokens_per_pass"]
    assert tokens_per_pass["hermes_xml"] > 1.2 and tokens_per_pass["suffix"] > 1.2


def test_vllm_takes_the_full_shape_with_a_cards_flags_and_agrees_on_the_size_of_a_state(tmp_path):
    shape, model = SHAPES["27B"], tmp_path / "model"
    write_model(model, shape, list(FULL.turns.values()))
    script, flags = Path(__file__).with_name("configure_gpu.py"), Setup(shape, 32).flags("mtp")
    command = [sys.executable, str(script), "--model", str(model), *CPU_FLAGS, *flags]
    environment = cpu_environment(real_runner_environment(tmp_path))
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert json.loads(ended.stdout.splitlines()[-1]) == {
        "quantization": "auto_gptq",
        "enforce_eager": False,
        "head": "Qwen3_5MTP",
        "state_bytes": pytest.approx(shape.state_bytes(), abs=8),
    }
