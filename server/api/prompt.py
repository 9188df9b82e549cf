"""Make a request's prompt: rewrite its conversation, let vLLM render that, and finish what the rewrites began."""

import asyncio
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, chain, compress
from typing import Any

from hermes_xml.grammar.format.tags import THINK
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.rewrites.table import CONTROL_TOKENS, Conversation, rewrite_conversation
from hermes_xml.protocol.rewrites.target import CONTINUE, FORMAT_TAGS, ControlTokens, Target
from hermes_xml.protocol.rewrites.walk import json_text, map_strings
from hermes_xml.protocol.routes import (
    CHAT,
    RESPONSES,
    Json,
    RequestError,
    json_object,
    materialize,
    objects_in,
    text_of,
)
from hermes_xml.protocol.tools import for_prompt
from hermes_xml.server.api.chat_template import (
    chosen_template,
    keeps_earlier_reasoning,
    template_options,
    template_text,
    unsupported_for,
)
from hermes_xml.server.log import logger
from hermes_xml.server.patch import Function
from hermes_xml.server.symbols import api_class
from hermes_xml.server.vllm_types import HasRenderer, Renderer, Request, Tokenizer

_MODALITIES = ("image", "audio", "video")
_EFFORT = "reasoning_effort"


async def make_prompt(
    render: Function,
    host: HasRenderer,
    request: Request,
    messages: list[Json],
    arguments: Json,
    options: Options | None,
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


def _target(
    renderer: Renderer, request: Request, messages: list[Json], arguments: Json, options: Options | None
) -> Target:
    escapes = options and options.escape_control_tokens and not _has_embeddings(renderer, messages)
    return Target(
        route=RESPONSES if isinstance(request, api_class("ResponsesRequest")) else CHAT,
        is_ours=options is not None,
        unsupported=unsupported_for(renderer, request, messages, arguments, is_ours=options is not None),
        media_limits=_media_limits(renderer),
        control_tokens=_control_tokens(renderer, request, arguments) if escapes else None,
    )


def _has_embeddings(renderer: Renderer, messages: list[Json]) -> bool:
    """vLLM makes a tensor as long as such a prompt, so no token can be taken out of it."""
    parts = (part for message in messages for part in objects_in([message.get("reasoning"), *_parts(message)]))
    return renderer.model_config.enable_prompt_embeds and any(part.get("type") == "prompt_embeds" for part in parts)


def _parts(message: Json) -> list[Json]:
    return objects_in(message.get("content"))


def _control_tokens(renderer: Renderer, request: Request, arguments: Json) -> ControlTokens | None:
    template = template_text(renderer, request, arguments)
    return control_tokens_of(renderer.tokenizer, template) if template else None


@lru_cache(maxsize=8)
def _media_limits(renderer: Renderer) -> dict[str, int]:
    limits = renderer.mm_processor.info.allowed_mm_limits if renderer.mm_processor else {}
    has_other_names = not limits.keys() <= set(_MODALITIES)
    return {} if has_other_names else {modality: limits.get(modality, 0) for modality in _MODALITIES}


def _continue_if_asked(request: Request, messages: list[Json]) -> None:
    """/v1/messages can ask only among the template's options, where vLLM's own fields would outrank it."""
    if hasattr(request, CONTINUE) and (request.chat_template_kwargs or {}).get(CONTINUE):
        request.continue_final_message, request.add_generation_prompt = True, False
        for last in messages[-1:]:
            last.setdefault("content", "")  # vLLM gives reasoning alone no content, and so nothing to continue


@contextmanager
def _without_own_effort(request: Request) -> Iterator[None]:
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


@lru_cache(maxsize=8)
def control_tokens_of(tokenizer: Tokenizer, template: str) -> ControlTokens | None:
    """Some tokenizers add words or runs of spaces as tokens. Those are text already."""
    added = [token for _, token in sorted(getattr(tokenizer, "added_tokens_decoder", {}).items())]
    texts = [token.content for token in added if token.special or token.content[:1] + token.content[-1:] == "<>"]
    taken = {tokenizer.bos_token, tokenizer.eos_token, tokenizer.pad_token, *FORMAT_TAGS}
    spare = (text for text in texts if text not in taken and text not in template)
    separator = next((text for text in spare if _leaves_no_trace(tokenizer, text)), None)
    if separator is None:
        logger.warning("hermes-xml: this tokenizer has no spare token, so control tokens in messages are not escaped.")
        return None
    return ControlTokens.of((text for text in texts if len(text) > 1), separator)


def _leaves_no_trace(tokenizer: Tokenizer, separator: str) -> bool:
    """Some tokens eat the spaces beside them, and some tokenizers write a space after each."""
    token = tokenizer.convert_tokens_to_ids(separator)
    ids = tokenizer.encode(f"a {separator}>", add_special_tokens=False)
    return token in ids and tokenizer.decode([each for each in ids if each != token]) == "a >"


def remove_separators(prompt: Json, separator: str, token: int) -> None:
    """From one of vLLM's engine inputs, with all that counts its tokens or characters.

    The separator is itself a token. So vLLM tokenizes, truncates and places images as ever, and only ids are deleted.
    """
    is_kept = [each != token for each in prompt["prompt_token_ids"]]
    if "prompt" in prompt:
        prompt["prompt"] = prompt["prompt"].replace(separator, "")
    if offsets := prompt.get("prompt_token_offsets"):
        shifts = accumulate(0 if kept else len(separator) for kept in is_kept)
        prompt["prompt_token_offsets"] = [
            (start - by, end - by) for (start, end), by in zip(offsets, shifts, strict=True)
        ]
    for key in ("prompt_token_ids", "prompt_token_offsets", "prompt_echo_mask"):
        if prompt.get(key):
            prompt[key] = list(compress(prompt[key], is_kept))
    if placeholders := prompt.get("mm_placeholders"):
        removed = [position for position, kept in enumerate(is_kept) if not kept]
        prompt["mm_placeholders"] = {
            modality: [replace(span, offset=span.offset - bisect_left(removed, span.offset)) for span in spans]
            for modality, spans in placeholders.items()
        }


_SLICE = 2**14
"""Characters. The tokenizer holds the interpreter's lock for one slice at a time."""
_TOKENS_PER_CUT = 8
"""How many more tokens a slice may take than it does inside the whole text."""
_USUAL_TOKEN_LENGTH = 4
_TOKENS_PER_ESCAPE = 2
"""At the least: the spelling's start, and the separator."""


def refuse_if_too_long(
    renderer: Renderer, request: Request, sent: Conversation, arguments: Json, target: Target
) -> None:
    """At a cost that is bounded by the context, and not by the body.

    vLLM's own bound is on characters, and lets 33 MB through to Qwen's tokenizer. Only text that is sure to reach the
    prompt is counted here. What is close to the limit is left to vLLM.
    """
    limits = arguments.get("tok_params") or request.build_tok_params(renderer.model_config)
    limit, backend = limits.max_total_tokens, getattr(renderer.tokenizer, "backend_tokenizer", None)
    if limit is None or backend is None:
        return
    if sum(map(len, _texts(sent, with_earlier_reasoning=True))) <= limit:
        return
    text = "\n".join(_texts(sent, keeps_earlier_reasoning(renderer, request, arguments, sent.options)))
    tokens = target.control_tokens
    by_escapes = (_TOKENS_PER_ESCAPE * len(tokens.pattern.findall(piece)) for piece in _slices(text)) if tokens else ()
    by_tokenizer = (len(backend.encode(piece, add_special_tokens=False)) - _TOKENS_PER_CUT for piece in _slices(text))
    is_suspect = len(text) > _USUAL_TOKEN_LENGTH * limit  # Others would mostly be tokenized twice for nothing.
    is_truncated = limits.truncate_prompt_tokens is not None  # Then only the cost of escaping is ours to bound.
    if _exceeds(by_escapes, limit) or (is_suspect and not is_truncated and _exceeds(by_tokenizer, limit)):
        # Agents look for vLLM's own words, and then shorten their history.
        raise RequestError(
            f"This model's maximum context length is {limit} tokens. However, your prompt contains at least "
            f"{limit + 1} input tokens, in {len(text)} characters. Please reduce the length of the input prompt."
        )


def _texts(sent: Conversation, with_earlier_reasoning: bool) -> Iterator[str]:
    """Qwen's templates trim each text, and may drop the reasoning before the user's last message."""
    last_question = max((i for i, message in enumerate(sent.messages) if message.get("role") == "user"), default=0)
    yield json_text(sent.tools or [])
    for position, message in enumerate(sent.messages):
        content = text_of(message.get("content"))
        if message.get("role") == "assistant" and not (with_earlier_reasoning or position > last_question):
            content = content.rpartition(THINK.close)[2]
        elif isinstance(message.get("reasoning"), str):
            yield message["reasoning"].strip()
        yield content.strip()
        yield from (_arguments(call) for call in objects_in(message.get("tool_calls")))


def _arguments(call: Json) -> str:
    """Their keys and strings, as JSON's escapes are longer than what the model reads."""
    text = (call.get("function") or {}).get("arguments")
    values = json_object(text.encode(errors="replace")) if isinstance(text, str) else None
    return "\n".join(each if isinstance(each, str) else json_text(each) for each in chain(*(values or {}).items()))


def _slices(text: str) -> Iterator[str]:
    return (text[start : start + _SLICE] for start in range(0, len(text), _SLICE))


def _exceeds(counts: Iterable[int], limit: int) -> bool:
    return any(total > limit for total in accumulate(counts))
