"""What a reply gets once vLLM has made it: its problems, a true finish reason, and the shape that its client needs.

The patches change vLLM's objects, and so hold with no HTTP too. The editors change what has been written out.
"""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from functools import wraps

from hermes_xml.protocol.restore import Restorer
from hermes_xml.protocol.routes import Json, json_object
from hermes_xml.server.api.context import RequestContext, context_of
from hermes_xml.server.api.report import (
    FORCED_TOKENS_FIELD,
    PROBLEMS_FIELD,
    Reporter,
    problems_field,
    problems_for_client,
)
from hermes_xml.server.api.turn import FinishedTurn
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import CHAT_ROUTE, RESPONSES_ROUTE
from hermes_xml.server.vllm_types import Request

_DATA = "data: "
_HAS_FINISH_REASON = '"finish_reason":"'
"""In a chunk's JSON. Inside a string its quotes would be escaped."""


@patch(
    f"{CHAT_ROUTE}.chat_completion_full_generator",
    takes=("request",),
    vital=True,
    loss="a whole chat reply does not list its problems, and one that was cut may report `tool_calls`",
)
def _complete_chat_reply(reply: Function) -> Function:
    @wraps(reply)
    async def completed_reply(route: object, request: Request, *args: object, **kwargs: object) -> object:
        response = await reply(route, request, *args, **kwargs)
        context = context_of(request)
        for choice in getattr(response, "choices", ()):
            if context and (turn := context.turn(choice.index)):
                for name, value in _choice_fields(route, turn).items():
                    setattr(choice, name, value)
                if problems := problems_for_client(turn):
                    setattr(choice.message, PROBLEMS_FIELD, problems)
        return response

    return completed_reply


@patch(
    f"{RESPONSES_ROUTE}.responses_full_generator",
    takes=("request",),
    vital=False,
    loss="/v1/responses does not list a reply's problems",
)
def _add_problems_to_response(reply: Function) -> Function:
    @wraps(reply)
    async def reply_with_problems(route: object, request: Request, *args: object, **kwargs: object) -> object:
        response = await reply(route, request, *args, **kwargs)
        context = context_of(request)
        for name, problems in problems_field(context.turns() if context else []).items():
            setattr(response, name, problems)
        return response

    return reply_with_problems


@patch(
    f"{CHAT_ROUTE}.chat_completion_stream_generator",
    takes=("request",),
    vital=True,
    loss="a stream that was cut inside a call may report `tool_calls`",
)
def _correct_streamed_finish_reasons(stream: Function) -> Function:
    @wraps(stream)
    def corrected_stream(route: object, request: Request, *args: object, **kwargs: object) -> object:
        chunks, context = stream(route, request, *args, **kwargs), context_of(request)
        return chunks if context is None else _corrected(route, context, chunks)

    return corrected_stream


async def _corrected(
    route: object, context: RequestContext, chunks: AsyncGenerator[str, None]
) -> AsyncGenerator[str, None]:
    async with aclosing(chunks):
        async for chunk in chunks:
            if _HAS_FINISH_REASON in chunk:
                data = json.loads(chunk.removeprefix(_DATA))
                for choice in data["choices"]:
                    if turn := context.turn(choice["index"]):
                        choice |= _choice_fields(route, turn)
                chunk = f"{_DATA}{json.dumps(data, ensure_ascii=False, separators=(',', ':'))}\n\n"
            yield chunk


def _choice_fields(route: object, turn: FinishedTurn) -> Json:
    fields: Json = {"finish_reason": reason} if (reason := turn.finish_reason(route)) else {}
    if turn.plan.lists_forced_tokens and turn.plan.toolset is not None:
        fields[FORCED_TOKENS_FIELD] = turn.forced_token_indices
    return fields


@dataclass(frozen=True)
class ResponsesRestorer:
    restorer: Restorer

    def whole(self, body: bytes) -> bytes:
        response = json_object(body)  # None if the client has hung up
        return json.dumps(self.restorer.response(response)).encode() if response else body

    def event(self, text: bytes) -> bytes:
        if not text.startswith(b"event: response."):
            return text
        event = self.restorer.event(_read_event(text))
        return _write_event(event) if event else b""


@dataclass(frozen=True)
class MessagesProblems:
    """vLLM's models for /v1/messages drop a field that they do not know."""

    reporter: Reporter

    def whole(self, body: bytes) -> bytes:
        field = problems_field(self.reporter.turns)
        message = json_object(body) if field else None
        return json.dumps(message | field).encode() if message else body

    def event(self, text: bytes) -> bytes:
        field = problems_field(self.reporter.turns) if text.startswith(b"event: message_delta") else None
        return _write_event(_read_event(text) | field) if field else text


class ResponsesOpenCall:
    """A call is announced before its arguments. If the stream ends there, LangChain runs the tool with none.

    It takes an empty text for `{}`, and a space for no call. To every client, a space may begin JSON.
    """

    def whole(self, body: bytes) -> bytes:
        return body

    def event(self, text: bytes) -> bytes:
        if not text.startswith(b"event: response.output_item.added"):
            return text
        event = _read_event(text)
        if event["item"]["type"] == "function_call":
            event["item"]["arguments"] = event["item"]["arguments"] or " "
        return _write_event(event)


class MessagesOpenCall:
    """Likewise on /v1/messages, where no text can begin the arguments. So the announcement waits for their first
    delta, which is all of a whole call, and both leave in one write.
    """

    def __init__(self) -> None:
        self._announcement = b""

    def whole(self, body: bytes) -> bytes:
        return body

    def event(self, text: bytes) -> bytes:
        held, self._announcement = self._announcement, b""
        if text.startswith(b"event: content_block_start") and _announces_call(_read_event(text)):
            self._announcement = text
            return held
        return b"\n\n".join((held, text)) if held else text


class MessagesWholeCall:
    """A proxy can split one write, but not one event. So the arguments go into the event that announces the call.

    Only LangChain gets this: other clients read a call's arguments from its deltas alone.
    """

    CLIENT = "langchain-anthropic/"

    def __init__(self) -> None:
        self._held: list[Json] = []

    def whole(self, body: bytes) -> bytes:
        return body

    def event(self, text: bytes) -> bytes:
        if not text.startswith(b"event: content_block_"):
            return text
        event = _read_event(text)
        if not (self._held or _announces_call(event)):
            return text
        self._held.append(event)
        if event["type"] != "content_block_stop":
            return b""
        start, *deltas, stop = self._held
        self._held = []
        arguments = "".join(each["delta"].get("partial_json", "") for each in deltas)
        if (values := json_object(arguments.encode())) is not None:  # else it was cut as it streamed
            start["content_block"]["input"], deltas = values, []
        return b"\n\n".join(map(_write_event, (start, *deltas, stop)))


def _announces_call(event: Json) -> bool:
    return bool(event.get("content_block", {}).get("type") == "tool_use")


class FunctionCallReply:
    """A reply to a request with `functions`, in the shape that goes with those."""

    def whole(self, body: bytes) -> bytes:
        reply = json_object(body) or {}
        for choice in reply.get("choices", ()):
            message = choice.get("message") or choice.get("delta") or {}
            if calls := message.pop("tool_calls", None):
                message["function_call"] = calls[0].get("function")
            if choice.get("finish_reason") == "tool_calls":
                choice["finish_reason"] = "function_call"
        return json.dumps(reply).encode() if reply else body

    def event(self, text: bytes) -> bytes:
        field, separator, data = text.partition(b"data: ")
        return field + separator + self.whole(data)


class DerenderedCut:
    """A stream's derender counts any call that was sent as a whole one, even where a stop string has cut it."""

    def whole(self, body: bytes) -> bytes:
        reply = json_object(body) if b'"cut_call"' in body else None
        for choice in reply.get("chunk", {}).get("choices", ()) if reply else ():
            is_cut = any(problem["code"] == "cut_call" for problem in choice["delta"].get(PROBLEMS_FIELD, ()))
            if is_cut and choice["finish_reason"] == "tool_calls":
                choice["finish_reason"] = "stop"
        return json.dumps(reply).encode() if reply else body

    def event(self, text: bytes) -> bytes:
        return text


def _read_event(text: bytes) -> Json:
    return dict(json.loads(text.partition(b"\ndata:")[2]))


def _write_event(event: Json) -> bytes:
    return f"event: {event['type']}\ndata: {json.dumps(event)}".encode()
