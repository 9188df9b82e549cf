"""Find things in vLLM by name. A symbol is written `module:name` or `module:Class.name`."""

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


def find(*symbols: str) -> Any:
    """The first of these that exists, or None."""
    for symbol in symbols:
        module, path = symbol.split(":")
        try:
            return reduce(getattr, filter(None, path.split(".")), import_module(module))
        except (ImportError, AttributeError):
            continue
    return None


def is_loaded(symbol: str) -> bool:
    """Whether this process uses the symbol's module. To import a model runner that it does not use would be slow."""
    return symbol.split(":")[0] in sys.modules


def split_symbol(symbol: str) -> tuple[object, str]:
    """The class or module that would hold the symbol's last name, and that name."""
    module, path = symbol.split(":")
    owner, _, name = path.rpartition(".")
    return find(f"{module}:{owner}"), name


def takes(function: object, *names: str) -> bool:
    """Whether a function has these parameters. With `**kwargs` it is someone's wrapper, and passes them on."""
    if not callable(function):
        return False
    parameters = inspect.signature(function).parameters
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return passes_on or set(names) <= parameters.keys()


def has_attribute(symbol: str) -> bool:
    """Whether a class has this attribute, declares it for its instances, or names it in a method."""
    owner, name = split_symbol(symbol)
    if owner is None:
        return False
    return hasattr(owner, name) or any(name in _instance_names(base) for base in getattr(owner, "__mro__", ()))


def _instance_names(cls: type) -> set[str]:
    """Not from the constructor alone, which another plugin may have wrapped."""
    names = set(inspect.get_annotations(cls))
    for method in filter(inspect.isfunction, vars(cls).values()):
        if code := getattr(inspect.unwrap(method), "__code__", None):
            names.update(code.co_names)
    return names


@cache
def api_class(name: str) -> Any:
    """A request or message class of vLLM's HTTP API."""
    found = find(*(f"{module}:{name}" for module in _PROTOCOL_MODULES))
    if found is None:
        raise ImportError(f"hermes-xml does not know where this vLLM keeps {name}")
    return found


def filters_special_tokens() -> bool:
    """Whether vLLM itself keeps special tokens from a plain grammar. It shows them to a structural tag."""
    return find(f"{XGRAMMAR_MODULE}:XgrammarBackend._filter_special_tokens") is not None
