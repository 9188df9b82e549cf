"""What a client gets for one request, in one form for the three routes, and where their requests differ.

A reader takes a whole reply, or one event of a stream, into a `Completion`. On any other JSON it raises one of
`MALFORMED`.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hermes_xml.cli.json_types import Json
from hermes_xml.protocol import routes
from hermes_xml.protocol.tools import INPUT_KEY, flat_name

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

_PROBLEMS = "hermes_xml_problems"
_LAST_RESPONSES_EVENTS = ("response.completed", "response.incomplete", "response.failed")


@dataclass
class ReceivedCall:
    name: str = ""
    arguments: str = ""


@dataclass
class Completion:
    """The first choice of a reply, or as much of it as arrived."""

    status: int = 0
    error: str = ""
    """What the server said was wrong."""
    broken: str = ""
    """How the exchange broke off."""
    reasoning: str = ""
    """Read on the chat route only."""
    content: str = ""
    calls: dict[int, ReceivedCall] = field(default_factory=dict)
    finish_reason: str | None = None
    """`length` for a cut turn, whatever the route calls it."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    token_ids: list[int] = field(default_factory=list)
    """Empty unless the request set `return_token_ids`."""
    problems: list[Json] = field(default_factory=list)
    """The reply's `hermes_xml_problems`."""


def arguments_of(call: ReceivedCall) -> Json | None:
    """The call's arguments, if they are a JSON object."""
    return routes.json_object(call.arguments)


@dataclass(frozen=True)
class Api:
    """One of the routes, as a client needs to know it."""

    path: routes.Route
    conversation_key: str
    ceiling_keys: tuple[str, ...]
    """The keys that limit a reply's tokens. Of several, the first wins."""
    read: Callable[[Completion, Json], None]

    def ceiling_of(self, body: Json) -> int | None:
        return next((body[key] for key in self.ceiling_keys if isinstance(body.get(key), int)), None)


def error_message(body: Json) -> str:
    error: Any = body.get("error") or body
    if not isinstance(error, dict):
        return str(error)
    return str(error.get("message") or error.get("detail") or error)


def _read_chat(completion: Completion, chunk: Json) -> None:
    if chunk.get("error"):
        completion.error = error_message(chunk)
        return
    if usage := chunk.get("usage"):
        completion.prompt_tokens = int(usage["prompt_tokens"])
        completion.completion_tokens = usage.get("completion_tokens")
    for choice in chunk["choices"]:
        if not choice.get("index"):
            _read_choice(completion, choice)


def _read_choice(completion: Completion, choice: Json) -> None:
    message = choice.get("delta") or choice.get("message") or {}
    completion.finish_reason = choice.get("finish_reason") or completion.finish_reason
    completion.token_ids += choice.get("token_ids") or []
    completion.reasoning += message.get("reasoning") or ""
    completion.content += message.get("content") or ""
    completion.problems += message.get(_PROBLEMS) or []
    for position, part in enumerate(message.get("tool_calls") or []):
        call = completion.calls.setdefault(part.get("index", position), ReceivedCall())
        function = part.get("function") or {}
        call.name += function.get("name") or ""
        call.arguments += function.get("arguments") or ""


def _read_responses(completion: Completion, chunk: Json) -> None:
    kind = chunk.get("type")
    if kind == "error" or chunk.get("error"):
        completion.error = error_message(chunk)
    elif kind is None:
        for item in chunk["output"]:
            _read_output_item(completion, item)
        _read_response_ending(completion, chunk)
    elif kind == "response.output_item.done":
        _read_output_item(completion, chunk["item"])
    elif kind in _LAST_RESPONSES_EVENTS:
        _read_response_ending(completion, chunk["response"])


def _read_output_item(completion: Completion, item: Json) -> None:
    if item["type"] == "message":
        completion.content += "".join(part.get("text") or "" for part in item["content"])
    elif item["type"] in ("function_call", "custom_tool_call"):
        # Restated as the model knew the tool: by one name, and with a custom tool's text under one key.
        name = flat_name(item.get("namespace"), item["name"])
        arguments = item["arguments"] if "arguments" in item else json.dumps({INPUT_KEY: item["input"]})
        completion.calls[len(completion.calls)] = ReceivedCall(name, arguments)
    elif item["type"] == "tool_search_call":
        completion.calls[len(completion.calls)] = ReceivedCall("tool_search", json.dumps(item["arguments"]))


def _read_response_ending(completion: Completion, response: Json) -> None:
    if response.get("error"):
        completion.error = error_message(response)
    completion.finish_reason = "length" if response["status"] == "incomplete" else "stop"
    completion.problems += response.get(_PROBLEMS) or []
    _read_usage(completion, response)


def _read_messages(completion: Completion, chunk: Json) -> None:
    kind = chunk["type"]
    if kind == "error":
        completion.error = error_message(chunk)
    elif kind == "message":
        for index, block in enumerate(chunk["content"]):
            _read_block(completion, index, block)
        _read_message_ending(completion, chunk.get("stop_reason"), chunk)
    elif kind == "message_start":
        _read_usage(completion, chunk["message"])
    elif kind == "content_block_start":
        _read_block(completion, chunk["index"], chunk["content_block"])
    elif kind == "content_block_delta":
        completion.content += chunk["delta"].get("text") or ""
        if fragment := chunk["delta"].get("partial_json"):
            completion.calls[chunk["index"]].arguments += fragment
    elif kind == "message_delta":
        _read_message_ending(completion, chunk["delta"].get("stop_reason"), chunk)


def _read_block(completion: Completion, index: int, block: Json) -> None:
    if block["type"] == "text":
        completion.content += block.get("text") or ""
    elif block["type"] == "tool_use":
        # A stream opens the block with an empty input, and sends the arguments after it.
        completion.calls[index] = ReceivedCall(block["name"], json.dumps(block["input"]) if block.get("input") else "")


def _read_message_ending(completion: Completion, stop_reason: str | None, holder: Json) -> None:
    completion.finish_reason = "length" if stop_reason == "max_tokens" else stop_reason
    completion.problems += holder.get(_PROBLEMS) or []
    _read_usage(completion, holder)
    for call in completion.calls.values():
        call.arguments = call.arguments or "{}"


def _read_usage(completion: Completion, holder: Json) -> None:
    usage = holder.get("usage") or {}
    completion.prompt_tokens = usage.get("input_tokens") or completion.prompt_tokens
    completion.completion_tokens = usage.get("output_tokens") or completion.completion_tokens


CHAT = Api(routes.CHAT, "messages", ("max_completion_tokens", "max_tokens"), _read_chat)
RESPONSES = Api(routes.RESPONSES, "input", ("max_output_tokens",), _read_responses)
MESSAGES = Api(routes.MESSAGES, "messages", ("max_tokens",), _read_messages)

APIS = {api.path: api for api in (CHAT, RESPONSES, MESSAGES)}
