"""Around the chat template: judge it as the server starts, and mend each conversation that it would refuse."""

import inspect
from dataclasses import replace
from functools import lru_cache, wraps
from typing import Any

from hermes_xml.server.hook import Function, hook
from hermes_xml.server.intake.conversation import Refusals, mend_conversation
from hermes_xml.server.intake.samples import SAMPLE_TOOL
from hermes_xml.server.intake.teaching import template_faults
from hermes_xml.server.intake.template import ChatTemplate, TemplateError
from hermes_xml.server.intake.tools import for_prompt
from hermes_xml.server.log import logger
from hermes_xml.server.places import CHAT_ROUTE, find

_HF = "vllm.renderers.hf"
_RESOLVERS = (f"{_HF}:HfRenderer", f"{_HF}:resolve_chat_template", f"{_HF}:resolve_chat_template_content_format")


@hook(
    f"{CHAT_ROUTE}.__init__",
    takes=("chat_template", "default_chat_template_kwargs"),
    uses=_RESOLVERS,
    loss="the chat template is not checked at start-up; run `hermes-xml probe`",
)
def _check_template_at_start(construct: Function) -> Function:
    checked = False

    @wraps(construct)
    def construct_and_check(route: Any, *args: Any, **kwargs: Any) -> None:
        nonlocal checked
        construct(route, *args, **kwargs)
        if checked:  # /v1/messages is a chat route too
            return
        checked = True
        template = _served_template(route.renderer, route.chat_template, has_tools=True)
        faults = list(template_faults(template, route.default_chat_template_kwargs)) if template else []
        for fault in faults:
            logger.error("hermes-xml: the chat template is at odds with the mask (%s): %s", *fault)

    return construct_and_check


@hook(
    "vllm.renderers.online_renderer:OnlineRenderer.preprocess_chat",
    "vllm.entrypoints.serve.render.serving:OpenAIServingRender.preprocess_chat",
    takes=("request", "messages", "default_template", "default_template_content_format", "tool_dicts"),
    uses=_RESOLVERS,
    loss="a late system message, a tool reference or a cut call in the history may get a 400",
)
def _mend_before_rendering(render: Function) -> Function:
    signature = inspect.signature(render)

    @wraps(render)
    async def preprocess_chat(self: Any, *args: Any, **kwargs: Any) -> Any:
        call = signature.bind(self, *args, **kwargs)
        given = call.arguments
        if tools := given.get("tool_dicts"):
            given["tool_dicts"] = [for_prompt(tool) for tool in tools]
        refusals = Refusals()
        if not _brings_template(given["request"]):
            has_developer = any(_role(message) == "developer" for message in given["messages"])
            flags = given["default_template"], given["default_template_content_format"]
            refusals = _refusals(self.renderer, *flags, has_tools=bool(tools), has_developer=has_developer)
        given["messages"] = mend_conversation(given["messages"], refusals)
        return await render(*call.args, **call.kwargs)

    return preprocess_chat


def _role(message: Any) -> Any:
    return message.get("role") if isinstance(message, dict) else None


def _brings_template(request: Any) -> bool:
    options = getattr(request, "chat_template_kwargs", None) or {}
    return bool(getattr(request, "chat_template", None) or options.get("chat_template"))


@lru_cache(maxsize=16)
def _refusals(renderer: Any, flag: str | None, content_format: str, has_tools: bool, has_developer: bool) -> Refusals:
    """What the served template fails on, less what vLLM spares it. `flag` is the text of `--chat-template`."""
    template = _served_template(renderer, flag, has_tools)
    if template is None:
        return Refusals()
    refusals = template.refusals
    if has_developer and not template.names_developer and find(f"{_HF}:_consolidate_system_messages"):
        refusals = replace(refusals, instructions=frozenset())
    content_format = find(f"{_HF}:resolve_chat_template_content_format")(
        flag, _tools(has_tools), content_format, renderer.tokenizer, model_config=renderer.model_config
    )
    # In this format vLLM writes a reference as its name.
    return replace(refusals, tool_references=False) if content_format == "string" else refusals


@lru_cache(maxsize=8)
def _served_template(renderer: Any, flag: str | None, has_tools: bool) -> ChatTemplate | None:
    """None where the prompt is not made by a Jinja template that we can read."""
    if not isinstance(renderer, find(f"{_HF}:HfRenderer")) or renderer.tokenizer is None:
        return None
    resolve = find(f"{_HF}:resolve_chat_template")
    text = resolve(renderer.tokenizer, flag, _tools(has_tools), model_config=renderer.model_config)
    try:
        return ChatTemplate(text) if text else None
    except TemplateError:  # vLLM reports it, at each request
        return None


def _tools(has_tools: bool) -> list[Any] | None:
    """A model may have one template for requests with tools and one for the others."""
    return [SAMPLE_TOOL] if has_tools else None
