"""Real vLLM around a scripted model, which says what its prompt tells it to. For tests and paced benchmarks only."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.scripted.marker import script
from benchmarks.scripted.vocabulary import END_OF_TURN, Vocabulary, count_rows, load_tokenizer, write_tokenizer
from hermes_xml.cli.launch import CHAT_TEMPLATE, CPU_ENVIRONMENT, THREE_DRAFTS, LocalServer, local_server

if TYPE_CHECKING:
    from vllm import LLM

__all__ = ["MODEL", "THREE_DRAFTS", "Vocabulary", "load_tokenizer", "script", "scripted_llm", "scripted_server"]

MODEL = "scripted"
PACE_VARIABLE = "SCRIPTED_TOKENS_PER_SECOND"
_WORKER = "benchmarks.scripted.worker.ScriptedWorker"
_CONTEXT_LENGTH = 2**19
_CHECKOUT = Path(__file__).resolve().parents[2]


@contextlib.contextmanager
def scripted_server(
    *flags: str, env: Mapping[str, str] | None = None, vocabulary: Vocabulary = "small", pace: float | None = None
) -> Iterator[LocalServer]:
    """`local_server` with the scripted model. `pace` is in tokens a second for each request."""
    worker = ("--worker-cls", _WORKER, "--served-model-name", MODEL)
    with tempfile.TemporaryDirectory(prefix="scripted-") as folder:
        write_model(Path(folder), vocabulary)
        with local_server(folder, *worker, *flags, env=_environment(env or {}, pace)) as server:
            yield server


def scripted_llm(folder: Path, vocabulary: Vocabulary = "small", **arguments: object) -> "LLM":
    """`vllm.LLM` with the scripted model, which is written to `folder`. Call it before vLLM is imported."""
    os.environ.update(CPU_ENVIRONMENT | _environment({}, pace=None))
    from vllm import LLM

    write_model(folder, vocabulary)
    return LLM(str(folder), **{"worker_cls": _WORKER, "enforce_eager": True, **arguments})


def _environment(env: Mapping[str, str], pace: float | None) -> dict[str, str]:
    search_path = [env.get("PYTHONPATH"), str(_CHECKOUT), os.environ.get("PYTHONPATH")]
    return {**env, "PYTHONPATH": os.pathsep.join(filter(None, search_path)), PACE_VARIABLE: str(pace or 0)}


def write_model(folder: Path, vocabulary: Vocabulary) -> None:
    """A tokenizer, the chat template and just enough of a configuration for vLLM. There are no weights."""
    tokenizer = load_tokenizer(vocabulary)
    write_tokenizer(folder, tokenizer, CHAT_TEMPLATE.read_text(encoding="utf-8"))
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": 64,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
        "max_position_embeddings": _CONTEXT_LENGTH,
        "vocab_size": count_rows(tokenizer),
        "eos_token_id": tokenizer.token_to_id(END_OF_TURN),
    }
    (folder / "config.json").write_text(json.dumps(config))
