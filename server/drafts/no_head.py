"""What stands in the worker where a draft head would."""

from typing import Any

import torch
from vllm.v1.worker.gpu.spec_decode.speculator import BaseSpeculator


class NoHead(BaseSpeculator):  # type: ignore[misc]
    """Pads each request's drafts with its last token, as vLLM's n-gram lookup does when it finds nothing.

    Every step keeps its full width, since only such steps have a full CUDA graph. The padding has to be a real token:
    -1 would reach the embedding.
    """

    def __init__(self, vllm_config: Any, device: torch.device, req_states: Any) -> None:
        self._width: int = vllm_config.num_speculative_tokens
        self._requests = req_states

    def propose(self, input_batch: Any, *_: Any, **__: Any) -> torch.Tensor:
        return self._requests.last_sampled_tokens[input_batch.idx_mapping].repeat(1, self._width)

    def init_cudagraph_manager(self, cudagraph_mode: Any) -> None:
        """There is no model to capture."""

    def capture(self) -> None:
        """There is no model to capture."""
