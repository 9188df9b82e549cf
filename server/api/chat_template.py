"""Around the chat template: choose it, check it as the server starts, and find what it would refuse."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, wraps
from typing import Any

from hermes_xml.protocol.chat_template import (
    SAMPLE_TOOL,
    ChatTemplate,
    Fault,
    TemplateError,
    fault_without_tools,
    template_faults,
)
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.rewrites.target import Unsupported
from hermes_xml.protocol.routes import Json
from hermes_xml.server.log import logger
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import CHAT_ROUTE, find
from hermes_xml.server.vllm_types import Renderer, Request

ARE_IN_RENDERER = find("vllm.renderers.base:BaseRenderer.resolve_chat_params") is not None
"""The server's settings for the template. Up to vLLM 0.35 they are arguments of `preprocess_chat`. From 0.36 on the
renderer holds them, and only a request's own fields can outrank them.
"""

_ATTRIBUTES = {
    "default_template": "chat_template",
    "default_template_content_format": "chat_template_content_format",
    "default_template_kwargs": "default_chat_template_kwargs",
}


def renderers_settings(renderer: Renderer) -> Json:
    """Empty where they are arguments."""
    if not ARE_IN_RENDERER:
        return {}
    return {argument: getattr(renderer.chat_template_config, name) for argument, name in _ATTRIBUTES.items()}


def template_options(host: Any, request: Request, arguments: Json) -> Json:
    """What the template would get, after the server's defaults and its `--reasoning-effort-map`."""
    if ARE_IN_RENDERER:
        return dict(host.renderer.resolve_chat_params(request.build_chat_params()).chat_template_kwargs)
    has_effort = hasattr(request, "reasoning_effort") or hasattr(request, "reasoning")
    efforts = [host.reasoning_effort_map] if has_effort and getattr(host, "reasoning_effort_map", None) else []
    params = request.build_chat_params(None, "auto", *efforts)
    return dict(params.with_defaults(arguments.get("default_template_kwargs")).chat_template_kwargs)


@contextmanager
def settings_in_request(request: Request, arguments: Json, settings: Json) -> Iterator[Json]:
    """Lend the request those arguments that differ from the renderer's `settings`, and yield the rest."""
    changed = {name: arguments[name] for name in settings if arguments[name] != settings[name]}
    rest = {name: value for name, value in arguments.items() if name not in settings}
    if not changed:
        yield rest
        return
    own = request.chat_template_kwargs
    template = {"chat_template": changed["default_template"]} if "default_template" in changed else {}
    request.chat_template_kwargs = template | (own or {}) | changed.get("default_template_kwargs", {})
    try:
        yield rest
    finally:
        request.chat_template_kwargs = own


_HF = "vllm.renderers.hf"
_RESOLVERS = (f"{_HF}:HfRenderer", f"{_HF}:resolve_chat_template", f"{_HF}:resolve_chat_template_content_format")

_LOSES_CALLS = "the mask would lose the calls that this chat template teaches"


@patch(
    f"{CHAT_ROUTE}.__init__",
    takes=() if ARE_IN_RENDERER else ("chat_template", "default_chat_template_kwargs"),
    uses=_RESOLVERS,
    vital=False,
    loss="the chat template is not checked, and a late system message or a tool reference may get a 400",
)
def _check_template_at_start(construct: Function) -> Function:
    checked = False

    @wraps(construct)
    def construct_and_check(route: Any, *args: object, **kwargs: object) -> None:
        nonlocal checked
        construct(route, *args, **kwargs)
        if checked:  # /v1/messages is a chat route too
            return
        checked = True
        settings = route.renderer.chat_template_config if ARE_IN_RENDERER else route
        _check(route.renderer, settings.chat_template, settings.default_chat_template_kwargs or {})

    return construct_and_check


def _check(renderer: Renderer, flag: str | None, options: Json) -> None:
    with_tools, without_tools = (
        _served_template(renderer, chosen_template(renderer, flag, has_tools), has_tools) for has_tools in (True, False)
    )
    for fault in template_faults(with_tools, options) if with_tools else ():
        if fault.code == "template_teaches_json" and Options.from_environment().level != "off":
            raise RuntimeError(f"hermes-xml refuses to start, as {_with_remedy(_LOSES_CALLS, fault)}")
        logger.error("hermes-xml: the chat template is at odds with the mask (%s): %s", *fault)
    is_another = without_tools and (with_tools is None or without_tools.text != with_tools.text)
    if without_tools and is_another and (other := fault_without_tools(without_tools, options)):
        logger.error(
            "hermes-xml: for a request with no tools, the chat template is at odds with the mask (%s): %s", *other
        )


def require_usable_template(renderer: Renderer, flag: str | None, options: Json, is_masked: bool) -> None:
    """For a batch, which has tools for certain. A server may never get any, so it only logs a lack of them."""
    template = _served_template(renderer, flag, has_tools=True)
    for fault in template_faults(template, options) if template else ():
        if fault.code == "template_omits_tools":
            raise ValueError(f"the model would never see the tools ({fault.code}): {fault.message}.")
        if fault.code == "template_teaches_json" and is_masked:
            raise ValueError(_with_remedy(_LOSES_CALLS, fault))


def _with_remedy(harm: str, fault: Fault) -> str:
    return f"{harm} ({fault.code}): {fault.message}. To keep it and have no mask, set HERMES_XML_CONSTRAIN=off."


def chosen_template(renderer: Renderer, flag: str | None, has_tools: bool) -> str | None:
    """`--chat-template`, or that of `--tokenizer`, or None for vLLM to choose.

    For a request with no tools vLLM asks a multimodal model's processor, which may pass over `--tokenizer`.
    """
    config = renderer.model_config
    if flag or has_tools or config.tokenizer == config.model:
        return flag
    own = getattr(renderer.tokenizer, "chat_template", None)
    return own.get("default") if isinstance(own, dict) else own


def unsupported_for(
    renderer: Renderer, request: Request, messages: list[Json], arguments: Json, is_ours: bool
) -> Unsupported:
    """`arguments` are the keyword arguments of vLLM's `preprocess_chat`. A request's own template is never run here."""
    if _own_template(request):
        return Unsupported()
    content_format = arguments.get("default_template_content_format", "auto")
    flag, has_tools = arguments.get("default_template"), bool(arguments.get("tool_dicts"))
    unsupported = _unsupported(renderer, flag, content_format, has_tools)
    left_to_vllm = not is_ours and unsupported.developer_role and find(f"{_HF}:_consolidate_system_messages")
    if left_to_vllm and any(message.get("role") == "developer" for message in messages):
        return replace(unsupported, instructions=frozenset())
    return unsupported


def keeps_earlier_reasoning(renderer: Renderer, request: Request, arguments: Json, options: Json) -> bool:
    """False where that is not known."""
    served = _served_template(renderer, arguments.get("default_template"), bool(arguments.get("tool_dicts")))
    return served is not None and not _own_template(request) and served.keeps_earlier_reasoning(options)


def template_text(renderer: Renderer, request: Request, arguments: Json) -> str | None:
    served = _served_template(renderer, arguments.get("default_template"), bool(arguments.get("tool_dicts")))
    return (_own_template(request) or served.text) if served else None


def _own_template(request: Request) -> str:
    options = getattr(request, "chat_template_kwargs", None) or {}
    return str(getattr(request, "chat_template", None) or options.get("chat_template") or "")


@lru_cache(maxsize=16)
def _unsupported(renderer: Renderer, flag: str | None, content_format: str, has_tools: bool) -> Unsupported:
    """What the served template fails on, less what vLLM spares it. `flag` is the text of `--chat-template`."""
    template = _served_template(renderer, flag, has_tools)
    if template is None:
        return Unsupported()
    content_format = find(f"{_HF}:resolve_chat_template_content_format")(
        flag, _tools(has_tools), content_format, renderer.tokenizer, model_config=renderer.model_config
    )
    # In this format vLLM writes a reference as its name.
    return replace(template.unsupported, tool_references=False) if content_format == "string" else template.unsupported


@lru_cache(maxsize=8)
def _served_template(renderer: Renderer, flag: str | None, has_tools: bool) -> ChatTemplate | None:
    """None where the prompt is not made by a Jinja template that we can read."""
    if not all(map(find, _RESOLVERS)):
        return None
    if not isinstance(renderer, find(f"{_HF}:HfRenderer")) or renderer.tokenizer is None:
        return None
    resolve = find(f"{_HF}:resolve_chat_template")
    text = resolve(renderer.tokenizer, flag, _tools(has_tools), model_config=renderer.model_config)
    try:
        return ChatTemplate(text) if text else None
    except TemplateError:  # vLLM reports it, at each request
        return None


def _tools(has_tools: bool) -> list[Json] | None:
    """A model may have one template for requests with tools and one for the others."""
    return [SAMPLE_TOOL] if has_tools else None
