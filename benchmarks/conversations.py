"""Whole conversations from a file that the user names, and the text that the model wrote in each turn."""

import gzip
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.grammar import render_call
from hermes_xml.grammar.format.markup import is_encodable
from hermes_xml.grammar.format.tags import THINK

FILE_HELP = 'JSON Lines, plain or gzip, of {"tools": [...], "messages": [...]} in the shape of OpenAI\'s chat API'

_GZIP_MAGIC = b"\x1f\x8b"
_KIND_NAMES: dict[type, str] = {dict: "an object", list: "a list", str: "a string"}


class Reply(NamedTuple):
    """One assistant message, as the model wrote it."""

    position: int
    """Its index in the conversation's messages."""
    text: str
    """The message's `raw` if it has one. Else its reasoning, content and calls, as Qwen3.6's template writes them."""
    starts_in_reasoning: bool
    """Whether the prompt had opened `<think>`."""


@dataclass(frozen=True, eq=False)
class Conversation:
    where: str
    """The file and the line, for an error."""
    model: str
    """The row's `model`, if it names one."""
    tools: list[Json]
    messages: list[Json]
    replies: list[Reply]


def read_conversations(path: Path) -> list[Conversation]:
    conversations = []
    for where, row in read_rows(path):
        try:
            conversations.append(_conversation(where, row))
        except ValueError as error:
            raise CommandError(f"{where}: {error}") from error
    if not any(conversation.replies for conversation in conversations):
        raise CommandError(f"{path} has no assistant message. Expected {FILE_HELP}")
    return conversations


def read_rows(path: Path) -> Iterator[tuple[str, Json]]:
    """Each object of a JSON Lines file, after where it stands. A byte order mark and blank lines are skipped."""
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if data.startswith(_GZIP_MAGIC) else data
    except (OSError, EOFError, zlib.error) as error:
        raise CommandError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    for number, line in enumerate(data.splitlines(), 1):
        where = f"{path}, line {number}"
        try:
            text = line.decode("utf-8-sig")
            if text.strip():
                yield where, _expect(json.loads(text), dict, "each line")
        except json.JSONDecodeError as error:
            raise CommandError(f"{where}, column {error.colno}: not JSON: {error.msg}") from error
        except (ValueError, RecursionError) as error:
            raise CommandError(f"{where}: {error}") from error


def _conversation(where: str, row: Json) -> Conversation:
    tools = _objects(row.get("tools") or [], '"tools"')
    messages = _objects(row.get("messages"), '"messages"')
    if not is_encodable(json.dumps(row, ensure_ascii=False)):
        raise ValueError("a string has half of a surrogate pair, which no tokenizer takes")
    replies = []
    is_inline = any(map(_has_inline_reasoning, messages))
    for position, message in enumerate(messages):
        try:
            content = _content(message.get("content"))
            if _expect(message.get("role"), str, '"role"') == "assistant":
                replies.append(_reply(position, message, content, is_inline))
        except ValueError as error:
            raise ValueError(f"messages[{position}]: {error}") from error
    return Conversation(where, str(row.get("model") or ""), tools, messages, replies)


def _has_inline_reasoning(message: Json) -> bool:
    """A server with no reasoning parser leaves the reasoning in the content, less the opener that the prompt had."""
    content = message.get("content")
    if message.get("role") != "assistant" or not isinstance(content, str) or _reasoning_field(message):
        return False
    return f"\n{THINK.close}" in content and not content.lstrip().startswith(THINK.open)


def _reasoning_field(message: Json) -> Any:
    return message.get("reasoning") or message.get("reasoning_content")


def _reply(position: int, message: Json, content: str, is_inline: bool) -> Reply:
    """If the conversation's reasoning `is_inline`, content with no closer is reasoning that never ended."""
    if message.get("raw") is not None:
        return Reply(position, _expect(message["raw"], str, '"raw"'), bool(message.get("raw_starts_in_reasoning")))
    calls = "\n".join(map(_call, _objects(message.get("tool_calls") or [], '"tool_calls"')))
    answer = "\n\n".join(filter(None, (content.strip(), calls)))
    reasoning = _reasoning_field(message)
    if not reasoning:
        return Reply(position, answer, starts_in_reasoning=is_inline)
    reasoning = _expect(reasoning, str, "the reasoning").strip()
    return Reply(position, f"{reasoning}\n{THINK.close}\n\n{answer}", starts_in_reasoning=True)


def _content(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    parts = _objects(content, '"content", if it is no string,')
    return "".join(_expect(part.get("text", ""), str, 'a part\'s "text"') for part in parts)


def _call(call: Json) -> str:
    function = _expect(call.get("function"), dict, 'a call\'s "function"')
    name, arguments = _expect(function.get("name"), str, 'a call\'s "name"'), function.get("arguments") or {}
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the arguments of {name} are not JSON: {error}") from error
    return render_call(name, _expect(arguments, dict, f"the arguments of {name}"))


def _objects(value: Any, name: str) -> list[Json]:
    return [_expect(item, dict, f"each item of {name}") for item in _expect(value, list, name)]


def _expect(value: Any, kind: type, name: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be {_KIND_NAMES[kind]}")
    return value
