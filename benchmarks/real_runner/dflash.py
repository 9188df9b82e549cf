"""In plain torch, the two CUDA operations that a DFlash drafter calls directly to make its context's keys."""

import torch
from vllm import _custom_ops
from vllm.model_executor.layers.rotary_embedding import RotaryEmbedding


def replace_cuda_ops() -> None:
    _custom_ops.rms_norm = _rms_norm
    _custom_ops.rotary_embedding = _rotate


def _rms_norm(output: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, epsilon: float) -> None:
    """`weight` may have a row for each layer. Then `x` is [layers, tokens, heads, size]."""
    scale = weight if weight.dim() == 1 else weight[:, None, None]
    output.copy_(torch.rms_norm(x, x.shape[-1:], eps=epsilon) * scale)


def _rotate(positions: torch.Tensor, x: torch.Tensor, _: None, size: int, table: torch.Tensor, is_neox: bool) -> None:
    rotated, _ = RotaryEmbedding.forward_static(positions, x, None, size, table.shape[-1], table, is_neox)
    x.copy_(rotated)
