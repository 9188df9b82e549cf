"""Find things in vLLM by name. A place is written `module:name` or `module:Class.name`."""

import inspect
import sys
from functools import cache, reduce
from importlib import import_module
from typing import Any

_CHAT = "vllm.entrypoints.openai.chat_completion"
_RESPONSES = "vllm.entrypoints.openai.responses"

CHAT_ROUTE = f"{_CHAT}.serving:OpenAIServingChat"
RESPONSES_ROUTE = f"{_RESPONSES}.serving:OpenAIServingResponses"
MESSAGES_ROUTE = "vllm.entrypoints.anthropic.serving:AnthropicServingMessages"
GRAMMAR_MANAGER = "vllm.v1.structured_output:StructuredOutputManager"
SCHEDULER = "vllm.v1.core.sched.scheduler:Scheduler"
MODEL_RUNNER = "vllm.v1.worker.gpu.model_runner:GPUModelRunner"
XGRAMMAR_MODULE = "vllm.v1.structured_output.backend_xgrammar"

_PROTOCOL_MODULES = (
    "vllm.entrypoints.generate.base.protocol",
    "vllm.entrypoints.openai.engine.protocol",
    f"{_CHAT}.protocol",
    f"{_RESPONSES}.protocol",
)


def find(*places: str) -> Any:
    """What stands at the first of these places that exists, or None."""
    for place in places:
        module, path = place.split(":")
        try:
            return reduce(getattr, filter(None, path.split(".")), import_module(module))
        except (ImportError, AttributeError):
            continue
    return None


def is_loaded(place: str) -> bool:
    """Whether this process uses the place's module. To import a model runner that it does not use would be slow."""
    return place.split(":")[0] in sys.modules


def split_place(place: str) -> tuple[Any, str]:
    """The class or module that would hold the place's last name, and that name."""
    module, path = place.split(":")
    owner, _, name = path.rpartition(".")
    return find(f"{module}:{owner}"), name


def takes(function: Any, *parameters: str) -> bool:
    return callable(function) and set(parameters) <= inspect.signature(function).parameters.keys()


def has_attribute(place: str) -> bool:
    """Whether a class has this attribute, declares it for its instances, or sets it in a constructor."""
    owner, name = split_place(place)
    if owner is None:
        return False
    return hasattr(owner, name) or any(name in _instance_names(base) for base in getattr(owner, "__mro__", ()))


def _instance_names(cls: type) -> set[str]:
    names = set(inspect.get_annotations(cls))
    for constructor in ("__init__", "__post_init__"):
        if code := getattr(inspect.unwrap(vars(cls).get(constructor, cls)), "__code__", None):
            names.update(code.co_names)
    return names


@cache
def protocol(name: str) -> Any:
    """A request or message class of vLLM's HTTP API."""
    found = find(*(f"{module}:{name}" for module in _PROTOCOL_MODULES))
    if found is None:
        raise ImportError(f"hermes-xml does not know where this vLLM keeps {name}")
    return found
