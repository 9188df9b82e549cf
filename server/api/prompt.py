"""Make a request's prompt: rewrite its conversation, let vLLM render that, and finish what the rewrites began."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from hermes_xml.protocol.options import Options
from hermes_xml.protocol.rewrites.table import CONTROL_TOKENS, Conversation, rewrite_conversation
from hermes_xml.protocol.rewrites.target import CONTINUE, ControlTokens, Target
from hermes_xml.protocol.rewrites.walk import map_strings
from hermes_xml.protocol.routes import CHAT, RESPONSES, Json, objects_in
from hermes_xml.protocol.tools import for_prompt
from hermes_xml.server.api.chat_template import chosen_template, template_text, unsupported_for
from hermes_xml.server.api.context_length import refuse_if_too_long
from hermes_xml.server.api.separators import control_tokens_of, remove_separators
from hermes_xml.server.api.template_settings import template_options
from hermes_xml.server.log import logger
from hermes_xml.server.patch import Function
from hermes_xml.server.request.messages import materialize
from hermes_xml.server.symbols import api_class

_MODALITIES = ("image", "audio", "video")
_EFFORT = "reasoning_effort"


async def make_prompt(
    render: Function, host: Any, request: Any, messages: list[Any], arguments: Json, options: Options | None
) -> Any:
    """`render(messages, arguments)` is `preprocess_chat` of `host`. A request with no `options` is not ours to read."""
    if tools := arguments.get("tool_dicts"):
        arguments["tool_dicts"] = tools = [for_prompt(tool) for tool in tools]
    if template := chosen_template(host.renderer, arguments.get("default_template"), bool(tools)):
        arguments["default_template"] = template
    if not all(isinstance(message, dict) for message in messages):
        return await render(messages, arguments)
    materialize(messages)
    _continue_if_asked(request, messages)
    target = _target(host.renderer, request, messages, arguments, options)
    sent = Conversation(messages, tools, template_options(host, request, arguments) if options else {})
    if options:
        await asyncio.to_thread(refuse_if_too_long, host.renderer, request, sent, arguments, target)
    rewritten = await asyncio.to_thread(rewrite_conversation, sent, target)
    if tools:
        arguments["tool_dicts"] = rewritten.tools
    if rewritten.options == sent.options:
        conversation, prompts = await render(rewritten.messages, arguments)
    else:
        _report_effort(sent.options[_EFFORT], rewritten.options[_EFFORT])
        arguments["default_template_kwargs"] = rewritten.options
        with _without_own_effort(request):
            conversation, prompts = await render(rewritten.messages, arguments)
    if target.control_tokens and CONTROL_TOKENS in rewritten.applied:
        separator = target.control_tokens.separator
        token = host.renderer.get_tokenizer().convert_tokens_to_ids(separator)
        await asyncio.to_thread(remove_separators, prompts[0], separator, token)
        # The conversation is read again, for `echo` and for a repeated call.
        conversation = await asyncio.to_thread(map_strings, conversation, lambda text: text.replace(separator, ""))
    return conversation, prompts


def _target(renderer: Any, request: Any, messages: list[Json], arguments: Json, options: Options | None) -> Target:
    escapes = options and options.escape_control_tokens and not _has_embeddings(renderer, messages)
    return Target(
        route=RESPONSES if isinstance(request, api_class("ResponsesRequest")) else CHAT,
        is_ours=options is not None,
        unsupported=unsupported_for(renderer, request, messages, arguments, is_ours=options is not None),
        media_limits=_media_limits(renderer),
        control_tokens=_control_tokens(renderer, request, arguments) if escapes else None,
    )


def _has_embeddings(renderer: Any, messages: list[Json]) -> bool:
    """vLLM makes a tensor as long as such a prompt, so no token can be taken out of it."""
    parts = (part for message in messages for part in objects_in([message.get("reasoning"), *_parts(message)]))
    return renderer.model_config.enable_prompt_embeds and any(part.get("type") == "prompt_embeds" for part in parts)


def _parts(message: Json) -> list[Json]:
    return objects_in(message.get("content"))


def _control_tokens(renderer: Any, request: Any, arguments: Json) -> ControlTokens | None:
    template = template_text(renderer, request, arguments)
    return control_tokens_of(renderer.tokenizer, template) if template else None


@lru_cache(maxsize=8)
def _media_limits(renderer: Any) -> dict[str, int]:
    limits = renderer.mm_processor.info.allowed_mm_limits if renderer.mm_processor else {}
    has_other_names = not limits.keys() <= set(_MODALITIES)
    return {} if has_other_names else {modality: limits.get(modality, 0) for modality in _MODALITIES}


def _continue_if_asked(request: Any, messages: list[Json]) -> None:
    """/v1/messages can ask only among the template's options, where vLLM's own fields would outrank it."""
    if hasattr(request, CONTINUE) and (request.chat_template_kwargs or {}).get(CONTINUE):
        request.continue_final_message, request.add_generation_prompt = True, False
        for last in messages[-1:]:
            last.setdefault("content", "")  # vLLM gives reasoning alone no content, and so nothing to continue


@contextmanager
def _without_own_effort(request: Any) -> Iterator[None]:
    """It would outrank the one that we give. Afterwards vLLM echoes it, and others make a thinking budget of it."""
    fields = (_EFFORT, "reasoning", "chat_template_kwargs")
    own = {field: value for field in fields if (value := getattr(request, field, None))}
    for field in own:
        is_options = field == "chat_template_kwargs"
        setattr(request, field, {**own[field], _EFFORT: None} if is_options else None)
    try:
        yield
    finally:
        for field, value in own.items():
            setattr(request, field, value)


@lru_cache(maxsize=64)
def _report_effort(asked: str, given: str) -> None:
    logger.warning("hermes-xml: the chat template refuses the reasoning effort %r, so it is given %r.", asked, given)
