"""vLLM's own GPU model runner on a CPU, under Triton's interpreter. For tests only.

vLLM's own: input preparation, the bitmask, both samplers, the drafters, async drafts, GDN decoding and its state
slots, and the prefix cache. Stand-ins: attention, GDN prefill, DFlash's norm and rotation, top-k and top-p, and streams
and events, so no race can show here. There are no CUDA graphs. `--tensor-parallel-size 2` runs the tiny model on two
ranks, over gloo.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Literal

from hermes_xml.cli.download import SMALL_MODEL, fetch_model
from hermes_xml.cli.launch import CHAT_TEMPLATE, LocalServer, local_server

__all__ = ["MODEL", "MTP", "WARM_UP", "ModelName", "dflash_server", "real_runner_environment", "real_server"]

MODEL = "real"
MTP = ("--speculative-config", '{"method":"mtp","num_speculative_tokens":3}')
WARM_UP = "REAL_RUNNER_WARM_UP"
"""With this variable set, the worker makes vLLM's profiling and warm-up runs."""

ModelName = Literal["small", "tiny"]

_CHECKOUT = Path(__file__).resolve().parents[2]
_FLAGS = (
    *("--served-model-name", MODEL),
    *("--dtype", "float32"),
    *("--max-num-seqs", "4"),
    "--async-scheduling",
)
# Some kernels walk the whole of a buffer at each step, and the interpreter is slow, so the buffers are short.
_SMALL_SIZES = ("--max-model-len", "2048", "--max-num-batched-tokens", "1024", "--kv-cache-memory-bytes", "300M")
_TINY_SIZES = ("--max-model-len", "512", "--max-num-batched-tokens", "512", "--kv-cache-memory-bytes", "10M")
_ENVIRONMENT = {
    "HERMES_XML_CPU": "0",  # vLLM allows one platform plugin.
    "TRITON_INTERPRET": "1",
    "CUDA_VISIBLE_DEVICES": "",  # Unless this is empty, vLLM turns Triton off when it finds no driver.
    "TORCHDYNAMO_DISABLE": "1",
    "OMP_NUM_THREADS": "1",
}
_ENTRY_POINTS = """\
[vllm.platform_plugins]
real_runner = benchmarks.real_runner.plugin:platform

[vllm.general_plugins]
real_runner = benchmarks.real_runner.plugin:prepare_process
"""


@contextlib.contextmanager
def real_server(model: ModelName, *flags: str, env: Mapping[str, str] | None = None) -> Iterator[LocalServer]:
    """`local_server` on the real runner, serving `MODEL`.

    `small` is SmolLM2-135M with our chat template. `tiny` is a random Qwen3.5 with an MTP head.
    """
    with tempfile.TemporaryDirectory(prefix="real-runner-") as name:
        folder = Path(name)
        environment = real_runner_environment(folder, env)
        with local_server(*_model_arguments(model, folder, _ranks(flags)), *_FLAGS, *flags, env=environment) as server:
            yield server


@contextlib.contextmanager
def dflash_server(drafts: int, *flags: str, env: Mapping[str, str] | None = None) -> Iterator[LocalServer]:
    """The tiny model with a random DFlash drafter. It takes vLLM 0.36."""
    from benchmarks.real_runner.tiny_model import write_tiny_drafter

    with tempfile.TemporaryDirectory(prefix="real-runner-") as folder:
        write_tiny_drafter(Path(folder))
        config = json.dumps({"method": "dflash", "model": folder, "num_speculative_tokens": drafts})
        with real_server("tiny", "--speculative-config", config, *flags, env=env) as server:
            yield server


def real_runner_environment(folder: Path, env: Mapping[str, str] | None = None) -> dict[str, str]:
    """The variables with which any vLLM process gets the real runner. They need a file, which goes in `folder`."""
    _declare_plugin(folder)
    # Plugins load in the order of the search path, and this one must come before any that imports the runner.
    search_path = [str(folder), (env or {}).get("PYTHONPATH"), str(_CHECKOUT), os.environ.get("PYTHONPATH")]
    return {**_ENVIRONMENT, **(env or {}), "PYTHONPATH": os.pathsep.join(filter(None, search_path))}


def _ranks(flags: tuple[str, ...]) -> int:
    return int(dict(pairwise(flags)).get("--tensor-parallel-size", 1))


def _model_arguments(model: ModelName, folder: Path, ranks: int) -> list[str]:
    if model == "small":
        return [fetch_model(SMALL_MODEL), "--chat-template", str(CHAT_TEMPLATE), *_SMALL_SIZES]
    from benchmarks.real_runner.tiny_model import write_tiny_model

    write_tiny_model(folder / "tiny", ranks)
    return [str(folder / "tiny"), "--language-model-only", *_TINY_SIZES]


def _declare_plugin(folder: Path) -> None:
    """vLLM finds a platform only by an entry point, so give one to the servers that have `folder` on their path."""
    metadata = folder / "real_runner-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: real-runner\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(_ENTRY_POINTS)
