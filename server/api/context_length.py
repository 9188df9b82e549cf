"""Refuse a conversation that cannot fit the context, at a cost that is bounded by the context and not by the body.

vLLM's own bound is on characters, and lets 33 MB through to Qwen's tokenizer. Only text that is sure to reach the
prompt is counted here. What is close to the limit is left to vLLM.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate, chain
from typing import Any

from hermes_xml.grammar.format.tags import THINK
from hermes_xml.protocol.rewrites.table import Conversation
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import json_text
from hermes_xml.protocol.routes import Json, RequestError, json_object, objects_in, text_of
from hermes_xml.server.api.chat_template import keeps_earlier_reasoning

_SLICE = 2**14
"""Characters. The tokenizer holds the interpreter's lock for one slice at a time."""
_TOKENS_PER_CUT = 8
"""How many more tokens a slice may take than it does inside the whole text."""
_USUAL_TOKEN_LENGTH = 4
_TOKENS_PER_ESCAPE = 2
"""At the least: the spelling's start, and the separator."""


def refuse_if_too_long(renderer: Any, request: Any, sent: Conversation, arguments: Json, target: Target) -> None:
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
