"""Streams, events and pinned memory for a device that does everything at once."""

import contextlib
import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch

_TENSOR_MAKERS = ("empty", "full", "ones", "tensor", "zeros")


def replace_for_v2() -> None:
    """vLLM has these for its own CPU build, and puts them in as the module is imported."""
    import_module("vllm.v1.worker.cpu.shm")


def replace_for_v1() -> None:
    torch.Event = _Finished
    for name in ("Event", "Stream", "stream", "current_stream", "default_stream"):
        setattr(torch.cuda, name, _Finished)
    torch.accelerator.synchronize = _nothing_to_do
    torch.accelerator.empty_cache = _nothing_to_do
    torch.Tensor.record_stream = _nothing_to_do
    torch.Tensor.pin_memory = lambda tensor, *_, **__: tensor
    for name in _TENSOR_MAKERS:
        setattr(torch, name, _never_pinned(getattr(torch, name)))


def _nothing_to_do(*_: Any, **__: Any) -> None:
    return None


class _Finished(contextlib.nullcontext[None]):
    """A stream or an event whose work is always done."""

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def query(self) -> bool:
        return True

    record = record_event = synchronize = wait = wait_event = wait_stream = _nothing_to_do


def _never_pinned(make: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(make)
    def make_unpinned(*args: Any, pin_memory: bool = False, **kwargs: Any) -> Any:
        return make(*args, **kwargs)

    return make_unpinned
