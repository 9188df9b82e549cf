"""What vLLM needs to know about a device that has no kernels and no paged cache."""

from __future__ import annotations

from typing import TYPE_CHECKING

from vllm.exceptions import VLLMValidationError
from vllm.platforms.interface import Platform, PlatformEnum

if TYPE_CHECKING:
    from vllm import SamplingParams
    from vllm.config import VllmConfig

_WORKER = "hermes_xml.server.cpu.worker.CpuWorker"
_UNSUPPORTED_PARAMETERS = ("prompt_logprobs", "logprob_token_ids", "bad_words")


class CpuPlatform(Platform):  # type: ignore[misc]
    _enum = PlatformEnum.OOT
    device_name = device_type = "cpu"
    dispatch_key = "CPU"
    dist_backend = "gloo"

    @classmethod
    def import_kernels(cls) -> None:
        pass

    @classmethod
    def get_device_name(cls, device_id: int = 0) -> str:
        return "cpu"

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return False

    @classmethod
    def update_block_size_for_backend(cls, vllm_config: VllmConfig) -> None:
        pass

    @classmethod
    def check_and_update_config(cls, vllm_config: VllmConfig) -> None:
        parallel = vllm_config.parallel_config
        if parallel.tensor_parallel_size > 1 or parallel.pipeline_parallel_size > 1:
            raise ValueError("the hermes-xml CPU platform has no tensor or pipeline parallelism")
        if parallel.worker_cls == "auto":
            parallel.worker_cls = _WORKER
        parallel.distributed_executor_backend = "uni"  # Each engine has one worker, under data parallelism too.
        vllm_config.cache_config.enable_prefix_caching = False

        # With no paged cache vLLM never splits a prompt, so one step must have room for the longest.
        scheduler = vllm_config.scheduler_config
        scheduler.enable_chunked_prefill = False
        scheduler.long_prefill_token_threshold = 0
        if vllm_config.model_config is not None:
            room = 2 * vllm_config.model_config.max_model_len
            scheduler.max_num_batched_tokens = max(scheduler.max_num_batched_tokens, room)
            scheduler.max_num_scheduled_tokens = scheduler.max_num_batched_tokens

    @classmethod
    def validate_request(cls, processed_inputs: object, params: SamplingParams) -> None:
        for name in _UNSUPPORTED_PARAMETERS:
            if getattr(params, name, None) not in (None, []):
                raise VLLMValidationError(f"the hermes-xml CPU platform does not support {name}")
