"""The prefill of Qwen3.5's Gated DeltaNet in plain torch. Its decoding kernels and state slots stay vLLM's."""

from importlib import import_module
from itertools import pairwise
from typing import Any

import torch

# Where each module is now, and where vLLM 0.20 has it.
_LAYER = (
    "vllm.model_executor.layers.mamba.gdn.qwen_gdn_linear_attn",
    "vllm.model_executor.layers.mamba.gdn_linear_attn",
)
_DECODING = (
    "vllm.third_party.flash_linear_attention.ops.fused_recurrent",
    "vllm.model_executor.layers.fla.ops.fused_recurrent",
)


def replace_prefill() -> None:
    from vllm.triton_utils import tl

    layer = _first_module(_LAYER)
    layer.causal_conv1d_fn = _convolve
    layer.fla_chunk_gated_delta_rule = _delta_rule
    if hasattr(layer, "QwenGatedDeltaNetAttention"):  # The rule below saves no state in the middle of a chunk.
        layer.QwenGatedDeltaNetAttention.get_cache_checkpoint_alignment = lambda _: None
    torch.Tensor.is_xpu = True  # Three launchers assert `is_cuda or is_xpu`.
    _first_module(_DECODING).exp = lambda x: tl.exp(x)  # The module took `tl.exp` before the interpreter replaced it.


def _first_module(names: tuple[str, str]) -> Any:
    current, older = names
    try:
        return import_module(current)
    except ImportError:
        return import_module(older)


def _convolve(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    *,
    conv_states: torch.Tensor,
    has_initial_state: torch.Tensor,
    cache_indices: torch.Tensor,
    query_start_loc: torch.Tensor,
    **_: Any,
) -> torch.Tensor:
    """A causal convolution over `x`, which is [channels, tokens]. Each request's state is its last few inputs."""
    channels, kept = len(x), weight.shape[1] - 1
    output = torch.empty_like(x)
    for row, (start, stop) in enumerate(pairwise(query_start_loc.tolist())):
        state = conv_states[int(cache_indices[row]), :, :kept]
        before = state if has_initial_state[row] else torch.zeros_like(state)
        inputs = torch.cat([before, x[:, start:stop]], 1)
        mixed = torch.conv1d(inputs[None], weight[:, None], bias, groups=channels)[0]
        output[:, start:stop] = torch.nn.functional.silu(mixed)
        state.copy_(inputs[:, -kept:])
    return output


def _delta_rule(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    g: torch.Tensor,
    beta: torch.Tensor,
    initial_state: torch.Tensor,
    cu_seqlens: torch.Tensor,
    **_: Any,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The rule, a token at a time. Inputs are [1, tokens, heads, ...], and a state is [heads, value, key]."""
    sharing = v.shape[2] // k.shape[2]
    queries = q[0].repeat_interleave(sharing, 1) * q.shape[-1] ** -0.5
    keys = k[0].repeat_interleave(sharing, 1)
    output, states = torch.empty_like(v), initial_state.clone()
    for state, (start, stop) in zip(states, pairwise(cu_seqlens.tolist()), strict=True):
        for token in range(start, stop):
            state *= g[0, token].exp()[:, None, None]
            correction = (v[0, token] - _recall(state, keys[token])) * beta[0, token, :, None]
            state += correction[:, :, None] * keys[token, :, None, :]
            output[0, token] = _recall(state, queries[token])
    return output, states


def _recall(state: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    return (state @ key[:, :, None])[:, :, 0]
