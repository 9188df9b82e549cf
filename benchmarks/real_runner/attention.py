"""Paged attention in plain torch. A layer's cache is [blocks, heads, tokens in a block, key and value]."""

from typing import Any

import torch
from vllm.v1.attention.backend import AttentionBackend, AttentionImpl, AttentionMetadataBuilder


class Builder(AttentionMetadataBuilder):  # type: ignore[misc]
    def __init__(self, *args: Any) -> None:  # It is abstract in the parent.
        super().__init__(*args)

    def build(self, common_prefix_len: int, common_attn_metadata: Any, fast_build: bool = False) -> Any:
        return common_attn_metadata


class Attention(AttentionImpl):  # type: ignore[misc]
    def __init__(self, num_heads: int, head_size: int, scale: float, *_: Any, **__: Any) -> None:
        self.scale = scale

    def forward(
        self,
        layer: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        cache: torch.Tensor,
        batch: Any,
        output: torch.Tensor,
        **_: Any,
    ) -> torch.Tensor:
        if batch is None:  # A dummy run.
            return output.zero_()
        _store(cache, batch.slot_mapping[: batch.num_actual_tokens], key, value)
        starts = batch.query_start_loc.tolist()
        for row, length in enumerate(batch.seq_lens[: batch.num_reqs].tolist()):
            fresh = slice(starts[row], starts[row + 1])
            keys, values = _load(cache, batch.block_table_tensor[row], length)
            output[fresh] = self._attend(query[fresh], keys, values, batch.causal)
        return output

    def do_kv_cache_update(
        self, layer: Any, key: torch.Tensor, value: torch.Tensor, cache: torch.Tensor, slots: torch.Tensor
    ) -> None:
        """A DFlash drafter makes its context's keys and values from the target's hidden states, with no query."""
        _store(cache, slots, key, value)

    def _attend(self, queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, causal: bool) -> torch.Tensor:
        """`queries` are [tokens, heads, size], and belong to the last tokens of `keys`."""
        fresh = len(queries)
        key_heads, length, size = keys.shape
        is_later = torch.arange(length) > torch.arange(length - fresh, length)[:, None]
        grouped = queries.transpose(0, 1).reshape(key_heads, -1, size)  # The heads that share a key head.
        scores = (grouped @ keys.mT * self.scale).unflatten(1, (-1, fresh))
        weights = scores.masked_fill_(is_later & causal, -torch.inf).softmax(-1).flatten(1, 2)
        return (weights @ values).view(-1, fresh, size).transpose(0, 1)


class Backend(AttentionBackend):  # type: ignore[misc]
    forward_includes_kv_cache_update = True
    accept_output_buffer = True

    @staticmethod
    def get_name() -> str:
        return "CUSTOM"

    @staticmethod
    def get_impl_cls() -> type[Attention]:
        return Attention

    @staticmethod
    def get_builder_cls() -> type[Builder]:
        return Builder

    @staticmethod
    def get_kv_cache_shape(blocks: int, block_size: int, heads: int, size: int, **_: Any) -> tuple[int, ...]:
        """vLLM 0.20 and 0.27 ask. 0.35 has this layout by default."""
        return blocks, heads, block_size, 2 * size


def _store(cache: torch.Tensor, slots: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
    block_size = cache.shape[2]
    tokens = (slots >= 0).nonzero()[:, 0]  # Padding has a negative slot.
    cache[slots[tokens] // block_size, :, slots[tokens] % block_size] = torch.cat([key[tokens], value[tokens]], -1)


def _load(cache: torch.Tensor, blocks: torch.Tensor, length: int) -> tuple[torch.Tensor, ...]:
    """One request's keys and values, each [heads, tokens, size]."""
    used = blocks[: length // cache.shape[2] + 1]
    by_token = cache.transpose(1, 2).index_select(0, used).flatten(0, 1)
    return tuple(by_token[:length].transpose(0, 1).chunk(2, -1))
