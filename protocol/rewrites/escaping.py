"""Text that spells a control token stays text.

A separator goes before the last character of each such spelling, where a tokenizer would part the text anyway. Neither
the template nor the tokenizer then finds the token. Whoever tokenizes the prompt takes the separators out again.
"""

import json
import re
from collections.abc import Collection
from itertools import takewhile
from typing import Any

from hermes_xml.grammar.format.tags import CALL, RESULT, THINK
from hermes_xml.protocol.rewrites.messages import inline_reasoning
from hermes_xml.protocol.rewrites.results import wraps_results
from hermes_xml.protocol.rewrites.target import FORMAT_TAGS, ControlTokens, Target
from hermes_xml.protocol.rewrites.walk import map_parts, map_strings
from hermes_xml.protocol.routes import Json, is_instruction

_CALL_TAGS = (CALL.open, CALL.close)
_WRAPPERS = re.compile(rf"\A\s*{RESULT.open}|{RESULT.close}\s*(?:{RESULT.open}|\Z)")
_TEXT_KEYS = ("text", "refusal", "thinking")


def with_control_tokens_escaped(chat: Json, target: Target) -> Json:
    """The format's own tags stay tokens where they are meant so: as a prompt teaches them, or a model wrote them."""
    tokens = target.control_tokens
    if tokens is None:
        return chat
    leading = len(list(takewhile(is_instruction, chat["messages"])))
    messages = []
    has_answered = False
    for number, message in enumerate(chat["messages"], start=1):
        is_models = message.get("role") == "assistant"
        has_answered |= is_models
        kept: Collection[str] = _CALL_TAGS if is_models else ()
        if number <= leading or (is_models and number == len(chat["messages"])):  # which it may be about to continue
            kept = FORMAT_TAGS
        message = _with_content_escaped(message, tokens, kept, has_answered)
        messages.append(_with_turn_escaped(message, tokens) if is_models else message)
    return {**chat, "messages": messages, "tools": _escaped_json(chat["tools"], tokens, FORMAT_TAGS)}


def _with_content_escaped(message: Json, tokens: ControlTokens, kept: Collection[str], has_answered: bool) -> Json:
    """Parts are searched as one text, since a template may write them with nothing between."""
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    texts = [_text(part) for part in parts]
    whole = "".join(texts)
    found = [match for match in tokens.pattern.finditer(whole) if match[0] not in kept]
    if not found:
        return message
    markup = _markup_in(message, whole, has_answered)
    cuts = [match.end() - 1 for match in reversed(found) if match.start() not in markup]
    escaped, start = [], 0
    for part, text in zip(parts, texts, strict=True):
        bounds = [0]
        while cuts and cuts[-1] < start + len(text):
            bounds.append(cuts.pop() - start)
        pieces = (text[begin:end] for begin, end in zip(bounds, [*bounds[1:], None], strict=True))
        escaped.append(_with_text(part, tokens.separator.join(pieces)) if bounds[1:] else part)
        start += len(text)
    return {**message, "content": escaped if isinstance(content, list) else escaped[0]}


def _markup_in(message: Json, text: str, has_answered: bool) -> set[int]:
    """Where the tags begin that the client put round its results, or that stand round the model's reasoning."""
    if has_answered and wraps_results(message):
        spans = [wrapper.span() for wrapper in _WRAPPERS.finditer(text)]
        return {position for span in spans for position in range(*span)}
    if message.get("role") == "assistant" and (inline := inline_reasoning(message, text)):
        return {inline.start(1) - len(THINK.open), inline.end(1)}
    return set()


def _text(part: Any) -> str:
    if isinstance(part, dict):
        part = part.get(_text_key(part))
    return part if isinstance(part, str) else ""


def _text_key(part: Json) -> str:
    return next((key for key in _TEXT_KEYS if key in part), "name")  # as in a reference to a tool


def _with_text(part: Any, text: str) -> Any:
    return {**part, _text_key(part): text} if isinstance(part, dict) else text


def _with_turn_escaped(message: Json, tokens: ControlTokens) -> Json:
    """What a message of the model's has beside its content."""
    texts = {key: message[key] for key in ("reasoning", "refusal") if isinstance(message.get(key), str)}
    message = message | {key: _escaped(text, tokens, _CALL_TAGS) for key, text in texts.items()}
    return map_parts(message, lambda call: _with_call_escaped(call, tokens), "tool_calls")


def _with_call_escaped(call: Json, tokens: ControlTokens) -> Json:
    """The arguments are read first, as some clients write `<` as `\\u003c`."""
    function = call.get("function")
    if not isinstance(function, dict):
        return call
    arguments = function.get("arguments")
    if isinstance(arguments, str) and "\\" in arguments:
        function = {**function, "arguments": json.loads(arguments)}
    escaped = map_strings(function, lambda text: _escaped(text, tokens))
    return call if escaped == function else {**call, "function": escaped}


def _escaped_json(value: Any, tokens: ControlTokens, kept: Collection[str]) -> Any:
    found = tokens.pattern.findall(json.dumps(value, ensure_ascii=False, default=str))
    if all(text in kept for text in found):
        return value
    return map_strings(value, lambda text: _escaped(text, tokens, kept))


def _escaped(text: str, tokens: ControlTokens, kept: Collection[str] = ()) -> str:
    def escape(match: re.Match[str]) -> str:
        return match[0] if match[0] in kept else f"{match[0][:-1]}{tokens.separator}{match[0][-1]}"

    return tokens.pattern.sub(escape, text)
