"""The sizes of the random model, and which of them a card can hold."""

import math
import os
import subprocess
from dataclasses import dataclass
from typing import Any

from hermes_xml.cli.errors import CommandError

DRAFTS = 3
GIB = 2**30

_VOCABULARY = 248_320
_CONVOLUTION = 4
_GROUP = 128
_BLOCK_MULTIPLE = 64
_QUANTIZED = "q_proj k_proj v_proj o_proj gate_proj up_proj down_proj in_proj_qkv in_proj_z out_proj"
_HALF = 2
"""The bytes of a float16."""
_QUANTIZED_BYTES = 0.5 + _HALF / _GROUP
_REPLAYED_TOKENS = 16 + 1 + DRAFTS
"""What `--use-replayssm` keeps beside a state."""
_WORKING_BYTES = 2 * GIB
"""An allowance for CUDA's context, activations, logits and graphs. It has not been measured."""


@dataclass(frozen=True)
class Shape:
    """A Qwen3.5: Gated DeltaNet layers, attention in the last of every few, and an MTP head of one layer."""

    name: str
    hidden: int
    intermediate: int
    layers: int
    heads: int
    value_heads: int
    """DeltaNet's, as are `key_heads` and `state_size`."""
    key_heads: int = 16
    state_size: int = 128
    kv_heads: int = 4
    head_size: int = 256
    attention_interval: int = 4
    on_gpu: bool = True

    @property
    def attention_layers(self) -> int:
        return self.layers // self.attention_interval

    def config(self, vocabulary: int = _VOCABULARY) -> dict[str, Any]:
        """The embeddings are tied. That changes no step's work, and frees 2.4 GiB of the 27B for the cache."""
        period = ["linear_attention"] * (self.attention_interval - 1) + ["full_attention"]
        text = {
            "model_type": "qwen3_5_text",
            "vocab_size": vocabulary,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "num_hidden_layers": self.layers,
            "layer_types": period * self.attention_layers,
            "mtp_num_hidden_layers": 1,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_size,
            "linear_num_key_heads": self.key_heads,
            "linear_num_value_heads": self.value_heads,
            "linear_key_head_dim": self.state_size,
            "linear_value_head_dim": self.state_size,
            "linear_conv_kernel_dim": _CONVOLUTION,
            "max_position_embeddings": 32_768,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25},
            "tie_word_embeddings": True,
        }
        gptq = {
            "quant_method": "gptq",
            "bits": 4,
            "group_size": _GROUP,
            "sym": True,
            "desc_act": False,
            "modules_in_block_to_quantize": _QUANTIZED.split(),
        }
        return {
            "architectures": ["Qwen3_5ForConditionalGeneration"],
            "model_type": "qwen3_5",
            "text_config": text,
            "vision_config": {"depth": 1, "hidden_size": 64, "num_heads": 1, "out_hidden_size": self.hidden},
            "tie_word_embeddings": True,
            **({"quantization_config": gptq} if self.on_gpu else {}),
        }

    def needed_bytes(self, requests: int, tokens: int) -> int:
        """For so many requests at once, of so many tokens each, on the server with MTP, which needs the most."""
        # The head loads with embeddings and an output layer of its own, and drops both before the cache is made.
        beside_weights = max(self.cache_bytes(requests, tokens), 2 * self._embedding_bytes())
        return self.weight_bytes() + beside_weights + _WORKING_BYTES

    def weight_bytes(self) -> int:
        """With the MTP head."""
        attention_layers, delta_layers = self.attention_layers + 1, self.layers - self.attention_layers
        feed_forward = 3 * self.intermediate
        attention = (3 * self.heads + 2 * self.kv_heads) * self.head_size  # Queries, gates and outputs; keys, values.
        delta_net = (2 * self.key_heads + 3 * self.value_heads) * self.state_size
        quantized = (self.layers + 1) * feed_forward + attention_layers * attention + delta_layers * delta_net
        plain = delta_layers * 2 * self.value_heads + 2 * self.hidden
        return round(self.hidden * (quantized * _QUANTIZED_BYTES + plain * _HALF)) + self._embedding_bytes()

    def state_bytes(self) -> int:
        """What one DeltaNet layer holds for one request, under MTP."""
        channels = (2 * self.key_heads + self.value_heads) * self.state_size
        convolution = channels * (_CONVOLUTION - 1 + DRAFTS)
        state = self.value_heads * self.state_size**2
        replayed = ((self.value_heads + self.key_heads) * self.state_size + 2 * self.value_heads) * _REPLAYED_TOKENS
        return (convolution + state + replayed) * _HALF

    def cache_bytes(self, requests: int, tokens: int) -> int:
        """vLLM gives attention pages as large as a state, and deals pages out to groups of equally many layers."""
        token_bytes = 2 * self.kv_heads * self.head_size * _HALF
        block_tokens = _BLOCK_MULTIPLE * math.ceil(self.state_bytes() / token_bytes / _BLOCK_MULTIPLE)
        group = self.attention_layers + 1
        blocks = math.ceil((self.layers - self.attention_layers) / group) + math.ceil(tokens / block_tokens)
        return requests * blocks * group * block_tokens * token_bytes

    def _embedding_bytes(self) -> int:
        return _VOCABULARY * self.hidden * _HALF


LARGEST_FIRST = (
    Shape("27B", hidden=5120, intermediate=17408, layers=64, heads=24, value_heads=48),  # Qwen3.6-27B's
    Shape("9B", hidden=4096, intermediate=12288, layers=32, heads=16, value_heads=32),
    Shape("4B", hidden=2560, intermediate=9216, layers=32, heads=16, value_heads=32),
)
TINY = Shape(
    "tiny",
    hidden=64,
    intermediate=64,
    layers=2,
    heads=2,
    value_heads=1,
    key_heads=1,
    state_size=32,
    kv_heads=1,
    head_size=32,
    attention_interval=2,
    on_gpu=False,
)
"""For vLLM's model runner on a CPU. It tests the benchmark, and measures nothing."""
SHAPES = {shape.name: shape for shape in (*LARGEST_FIRST, TINY)}


@dataclass(frozen=True)
class Card:
    name: str
    driver: str
    free_bytes: int | None
    """None for a card that shares the host's memory."""


def find_card() -> Card:
    """The first visible one. Asking torch would take seconds, and some of the card's memory."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    query = [
        "nvidia-smi",
        f"--id={first}",
        "--query-gpu=name,driver_version,memory.free",
        "--format=csv,noheader,nounits",
    ]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout
        name, driver, free_mib = (field.strip() for field in answer.rsplit(",", 2))
    except (OSError, subprocess.SubprocessError, ValueError) as error:
        raise CommandError("This benchmark needs a CUDA GPU, and nvidia-smi finds none.") from error
    return Card(name, driver, int(free_mib) * 2**20 if free_mib.isdecimal() else None)


def largest_shape(card: Card, requests: int, tokens: int) -> Shape:
    if card.free_bytes is None:
        raise CommandError(f"{card.name} does not tell its free memory, so choose a shape with --shape.")
    for shape in LARGEST_FIRST:
        if shape.needed_bytes(requests, tokens) <= card.free_bytes:
            return shape
    least = LARGEST_FIRST[-1].needed_bytes(requests, tokens)
    raise CommandError(
        f"{card.name} has {card.free_bytes / GIB:.1f} GiB free, and the smallest shape needs {least / GIB:.1f}."
    )
