"""Real vLLM around a scripted model, which says what its prompt tells it to. For tests and paced benchmarks only."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.scripted.marker import script
from benchmarks.scripted.vocabulary import END_OF_TURN, Vocabulary, count_rows, load_tokenizer, write_tokenizer
from hermes_xml.cli.launch import CHAT_TEMPLATE, THREE_DRAFTS, LocalServer, local_server

__all__ = ["MODEL", "THREE_DRAFTS", "Vocabulary", "load_tokenizer", "script", "scripted_server"]

MODEL = "scripted"
PACE_VARIABLE = "SCRIPTED_TOKENS_PER_SECOND"
_CONTEXT_LENGTH = 2**19
_CHECKOUT = Path(__file__).resolve().parents[2]


@contextlib.contextmanager
def scripted_server(
    *flags: str, env: Mapping[str, str] | None = None, vocabulary: Vocabulary = "small", pace: float | None = None
) -> Iterator[LocalServer]:
    """`local_server` with the scripted model. `pace` is in tokens a second for each request."""
    search_path = [(env or {}).get("PYTHONPATH"), str(_CHECKOUT), os.environ.get("PYTHONPATH")]
    environment = {
        **(env or {}),
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        PACE_VARIABLE: str(pace or 0),
    }
    worker = ("--worker-cls", "benchmarks.scripted.worker.ScriptedWorker", "--served-model-name", MODEL)
    with tempfile.TemporaryDirectory(prefix="scripted-") as folder:
        write_model(Path(folder), vocabulary)
        with local_server(folder, *worker, *flags, env=environment) as server:
            yield server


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
