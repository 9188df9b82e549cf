"""The platform: a CPU that tells vLLM to use its GPU worker."""

from typing import Any

import torch
from vllm.platforms.interface import Platform, PlatformEnum


class RealRunnerPlatform(Platform):  # type: ignore[misc]
    _enum = PlatformEnum.OOT
    device_name = device_type = "cpu"
    dispatch_key = "CPU"
    dist_backend = "gloo"

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        if vllm_config.parallel_config.worker_cls == "auto":
            vllm_config.parallel_config.worker_cls = "benchmarks.real_runner.worker.Worker"
        vllm_config.compilation_config.custom_ops = ["none"]  # Each layer then takes its plain torch form.

    @classmethod
    def get_attn_backend_cls(cls, *_: Any, **__: Any) -> str:
        return "benchmarks.real_runner.attention.Backend"

    @classmethod
    def support_hybrid_kv_cache(cls) -> bool:
        return True

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return False

    @classmethod
    def current_device(cls) -> torch.device:
        return torch.device("cpu")

    @classmethod
    def get_device_name(cls, device_id: int = 0) -> str:
        return "cpu"

    @classmethod
    def get_current_memory_usage(cls, device: Any = None) -> float:
        return 0.0

    @classmethod
    def num_compute_units(cls, device_id: int = 0) -> int:
        return 1

    @classmethod
    def _nothing_to_do(cls, *_: Any) -> None:
        return None

    import_kernels = set_device = manual_seed_all = check_runner_kv_caches_multi_layer = _nothing_to_do
