"""Text that spells a control token stays text.

A separator goes before the last character of each such spelling, where a tokenizer would part the text anyway. Neither
the template nor the tokenizer then finds the token. Whoever tokenizes the prompt takes the separators out again.
"""

import json
import re
from collections import deque
from collections.abc import Collection
from itertools import pairwise
from typing import Any

from hermes_xml.grammar.format.tags import CALL, RESULT, THINK
from hermes_xml.protocol.rewrites.instructions import split_leading
from hermes_xml.protocol.rewrites.messages import inline_reasoning, split_prefill
from hermes_xml.protocol.rewrites.results import opens_with_result, wraps_results
from hermes_xml.protocol.rewrites.target import FORMAT_TAGS, ControlTokens, Target
from hermes_xml.protocol.rewrites.walk import map_parts, map_strings
from hermes_xml.protocol.routes import Json, text_of

_CALL_TAGS = (CALL.open, CALL.close)
_BETWEEN_RESULTS = re.compile(rf"{RESULT.close}\s*({RESULT.open})")
_TEXT_KEYS = ("text", "refusal", "thinking")


def with_control_tokens_escaped(chat: Json, target: Target) -> Json:
    """The format's own tags stay tokens where they are meant so: as a prompt teaches them, or a model wrote them."""
    tokens = target.control_tokens
    if tokens is None:
        return chat
    history, prefill = split_prefill(chat)
    leading, rest = split_leading(history)
    messages = [_with_content_escaped(message, tokens, FORMAT_TAGS) for message in leading]
    turn = None
    for message in rest:
        if message.get("role") == "assistant":
            turn = message
            messages.append(_with_turn_escaped(message, tokens, _CALL_TAGS))
        else:
            messages.append(_with_content_escaped(message, tokens, (), _holds_results(message, turn)))
    messages += (_with_turn_escaped(message, tokens, FORMAT_TAGS) for message in prefill)
    return {**chat, "messages": messages, "tools": _escaped_json(chat["tools"], tokens, FORMAT_TAGS)}


def _holds_results(message: Json, turn: Json | None) -> bool:
    """Whether the client has wrapped results itself. `turn` is the model's last. Words may follow if it made a call."""
    if turn is None or not opens_with_result(message):
        return False
    return wraps_results(message) or bool(turn.get("tool_calls")) or CALL.open in text_of(turn.get("content"))


def _with_content_escaped(
    message: Json, tokens: ControlTokens, kept: Collection[str], holds_results: bool = False
) -> Json:
    """Parts are searched as one text, since a template may write them with nothing between."""
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    whole = "".join(map(_text, parts))
    found = [match for match in tokens.pattern.finditer(whole) if match[0] not in kept]
    if not found:
        return message
    markup = _result_tags(whole) if holds_results else _reasoning_tags(message, whole)
    escaped = _separated(parts, [match.end() - 1 for match in found if match.start() not in markup], tokens.separator)
    return {**message, "content": escaped if isinstance(content, list) else escaped[0]}


def _result_tags(text: str) -> set[int]:
    """Where the tags begin that the client put round its results."""
    between = (start for match in _BETWEEN_RESULTS.finditer(text) for start in (match.start(), match.start(1)))
    return {text.find(RESULT.open), *between, text.rfind(RESULT.close)}


def _reasoning_tags(message: Json, text: str) -> set[int]:
    """Where the tags begin that stand round the reasoning at the start of an answer."""
    inline = inline_reasoning(message, text) if message.get("role") == "assistant" else None
    return {inline.start(1) - len(THINK.open), inline.end(1)} if inline else set()


def _separated(parts: list[Any], cuts: list[int], separator: str) -> list[Any]:
    """`cuts` are rising offsets in the text of all the parts."""
    separated, waiting, start = [], deque(cuts), 0
    for part in parts:
        text, own = _text(part), []
        while waiting and waiting[0] < start + len(text):
            own.append(waiting.popleft() - start)
        pieces = (text[begin:end] for begin, end in pairwise([0, *own, len(text)]))
        separated.append(_with_text(part, separator.join(pieces)) if own else part)
        start += len(text)
    return separated


def _text(part: Any) -> str:
    if isinstance(part, dict):
        part = part.get(_text_key(part))
    return part if isinstance(part, str) else ""


def _text_key(part: Json) -> str:
    return next((key for key in _TEXT_KEYS if key in part), "name")  # as in a reference to a tool


def _with_text(part: Any, text: str) -> Any:
    return {**part, _text_key(part): text} if isinstance(part, dict) else text


def _with_turn_escaped(message: Json, tokens: ControlTokens, kept: Collection[str]) -> Json:
    """A message of the model's. `kept` are the tags that stay tokens in its content."""
    message = _with_content_escaped(message, tokens, kept)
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
