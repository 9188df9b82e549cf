"""A vLLM server on the random model, and the request that makes it say a script under each mask."""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from benchmarks.gpu.script import TABLE_FILE, Script, script_table, trimmed_tokenizer
from benchmarks.gpu.shapes import DRAFTS, Shape
from benchmarks.real_runner import real_runner_environment
from benchmarks.results import RESULTS
from benchmarks.scripted.vocabulary import count_rows, load_tokenizer, write_tokenizer
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.client.timing import Stream
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.launch import CHAT_TEMPLATE, local_server

Json = dict[str, Any]

NO_MASK, DEFAULT, TYPES, STOCK = MASKS = ("no mask", "default", "types", "stock")
_LEVELS = {NO_MASK: "off", TYPES: "types", STOCK: "off"}

_MODEL = "random"
_CHECKOUT = Path(__file__).resolve().parents[2]
# An agent's prompt comes from the prefix cache. Prefill of the tools would only hide what a mask costs.
_TOOLS_ON_REQUEST = "{%- if not shows_tools -%}{%- set tools = none -%}{%- endif -%}"

_FLAGS = (
    *("--served-model-name", _MODEL),
    *("--load-format", "dummy"),
    *("--worker-cls", "benchmarks.gpu.worker.ScriptedWorker"),
    "--language-model-only",
    "--async-scheduling",
)
_GPU_FLAGS = (
    "--no-enforce-eager",
    *("--dtype", "float16"),
    *("--linear-backend", "marlin"),
    *("--max-model-len", "8192"),
    *("--max-num-batched-tokens", "2048"),
    # Qwen's own float32 would take 4.5 GiB for the states of 32 requests.
    *("--mamba-ssm-cache-dtype", "float16"),
    # On some cards vLLM prefers FlashInfer, which downloads its kernels or needs nvcc.
    *("--attention-backend", "TRITON_ATTN"),
    *("--gdn-prefill-backend", "triton"),
    "--no-enable-flashinfer-autotune",
)
_CPU_FLAGS = (
    *("--dtype", "float32"),
    *("--max-model-len", "2048"),
    *("--max-num-batched-tokens", "512"),
    *("--kv-cache-memory-bytes", "10M"),
)
_ENVIRONMENT = {
    "HERMES_XML_CPU": "0",
    "HF_HUB_OFFLINE": "1",
    "VLLM_USE_RUST_FRONTEND": "0",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # As nvidia-smi counts.
}


@dataclass(frozen=True)
class Setup:
    """What the servers of one run have in common."""

    shape: Shape
    most_at_once: int
    extra_flags: Sequence[str] = ()

    def flags(self, draft_method: str | None) -> list[str]:
        flags = [*_FLAGS, *(_GPU_FLAGS if self.shape.on_gpu else _CPU_FLAGS), "--max-num-seqs", str(self.most_at_once)]
        speculation = {"method": draft_method, "num_speculative_tokens": DRAFTS}
        if draft_method == "mtp" and self.shape.on_gpu:
            speculation["attention_backend"] = "TRITON_ATTN"
            flags.append("--use-replayssm")  # Or each draft holds a state, and 32 requests to the 27B need 11 GiB.
        if draft_method:
            flags += ["--speculative-config", json.dumps(speculation)]
        return [*flags, *self.extra_flags]


class ScriptedServer(Server):
    def __init__(self, url: str, scripts: Sequence[Script], tokenizer: Tokenizer) -> None:
        super().__init__(url, timeout=300)
        self._scripts, self._tokenizer = scripts, tokenizer

    def request(self, script: Script, tools: list[Json], mask: str) -> Json:
        body = {
            "model": _MODEL,
            "messages": [{"role": "user", "content": "Go on."}],
            "tools": tools,
            "seed": self._scripts.index(script),
            "max_tokens": len(script.tokens()) + 1,
            # Qwen's settings for code.
            "temperature": 0.6,
            "top_k": 20,
            "top_p": 0.95,
        }
        if mask in _LEVELS:
            body["vllm_xargs"] = {"hermes_xml_constrain": _LEVELS[mask]}
        if mask == STOCK:
            body["structured_outputs"] = {"structural_tag": _stock_grammar(tools)}
        return body

    def require_script(self, stream: Stream, script: Script, label: str) -> None:
        if list(map(self._tokenizer.id_to_token, stream.tokens)) != script.tokens():
            raise CommandError(f"the model left its script ({label}), so the times would not compare")


@contextlib.contextmanager
def serve(setup: Setup, draft_method: str | None, scripts: Sequence[Script]) -> Iterator[ScriptedServer]:
    """The server's log is saved beside the results."""
    with tempfile.TemporaryDirectory(prefix="bench-gpu-") as name:
        folder = Path(name)
        tokenizer = write_model(folder / "model", setup.shape, scripts)
        if setup.shape.on_gpu:
            search_path = os.pathsep.join(filter(None, (str(_CHECKOUT), os.environ.get("PYTHONPATH"))))
            environment = {**_ENVIRONMENT, "PYTHONPATH": search_path}
        else:
            environment = real_runner_environment(folder, _ENVIRONMENT)
        with local_server(str(folder / "model"), *setup.flags(draft_method), env=environment) as local:
            try:
                yield ScriptedServer(local.url, scripts, tokenizer)
            finally:
                RESULTS.mkdir(parents=True, exist_ok=True)
                shutil.copy(local.log_path, RESULTS / f"gpu-{setup.shape.name}-{draft_method or 'no-drafts'}.log")


def write_model(folder: Path, shape: Shape, scripts: Sequence[Script]) -> Tokenizer:
    folder.mkdir()
    tokenizer = load_tokenizer("qwen") if shape.on_gpu else trimmed_tokenizer(scripts)
    write_tokenizer(folder, tokenizer, _TOOLS_ON_REQUEST + CHAT_TEMPLATE.read_text(encoding="utf-8"))
    (folder / "config.json").write_text(json.dumps(shape.config(count_rows(tokenizer))))
    np.save(folder / TABLE_FILE, script_table(scripts, tokenizer))
    return tokenizer


def _stock_grammar(tools: list[Json]) -> str:
    """What vLLM's `qwen3_coder` parser gives the engine for strict tools.

    Sent to our server with our mask off, it can take turns with the other masks, and needs no server of its own.
    """
    with contextlib.redirect_stdout(sys.stderr):  # vLLM logs to the standard output that it finds as it is imported.
        from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
        from vllm.tool_parsers import ToolParserManager
        from vllm.tool_parsers.structural_tag_registry import get_model_structural_tag

    strict = [ChatCompletionToolsParam(function={**tool["function"], "strict": True}) for tool in tools]
    model = ToolParserManager.get_tool_parser("qwen3_coder").structural_tag_model
    return json.dumps(get_model_structural_tag(model, strict, "auto", reasoning=False).model_dump())
