"""Another party's vLLM plugin, which hides the signatures of what we patch, and gives each request a budget."""

from vllm import SamplingParams
from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat
from vllm.parser import ParserManager
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.structured_output import StructuredOutputManager

from hermes_xml.server.symbols import find

THINKING_BUDGET = 50

_RENDERER = find(
    "vllm.renderers.online_renderer:OnlineRenderer", "vllm.entrypoints.serve.render.serving:OpenAIServingRender"
)
_METHODS = [
    (AsyncLLM, "generate"),
    (_RENDERER, "preprocess_chat"),
    (OpenAIServingChat, "chat_completion_full_generator"),
    (OpenAIServingChat, "chat_completion_stream_generator"),
    (StructuredOutputManager, "__init__"),
    (StructuredOutputManager, "grammar_init"),
]


def passing_on(function):
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def with_budget(verify):
    def set_budget(params):
        verify(params)
        if params.thinking_token_budget is None:
            params.thinking_token_budget = THINKING_BUDGET

    return set_budget


def register():
    # msgspec keeps the `__post_init__` that a class was made with, so this goes in a method which that calls.
    SamplingParams._verify_args = with_budget(SamplingParams._verify_args)
    for owner, name in _METHODS:
        setattr(owner, name, passing_on(getattr(owner, name)))
    ParserManager.get_parser = classmethod(passing_on(ParserManager.get_parser.__func__))
