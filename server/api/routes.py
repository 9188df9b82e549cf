"""What the routes' replies get beyond the parser's messages: their problems, and a true finish reason."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import wraps
from typing import Any

from hermes_xml.protocol.routes import Json
from hermes_xml.server.context import RequestContext, context_of
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.reply.finished import FinishedTurn
from hermes_xml.server.reply.report import FORCED_TOKENS_FIELD, PROBLEMS_FIELD, problems_field, problems_for_client
from hermes_xml.server.symbols import CHAT_ROUTE, RESPONSES_ROUTE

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
    async def completed_reply(route: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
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
    async def reply_with_problems(route: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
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
    def corrected_stream(route: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        chunks, context = stream(route, request, *args, **kwargs), context_of(request)
        return chunks if context is None else _corrected(route, context, chunks)

    return corrected_stream


async def _corrected(
    route: Any, context: RequestContext, chunks: AsyncGenerator[str, None]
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


def _choice_fields(route: Any, turn: FinishedTurn) -> Json:
    fields: Json = {"finish_reason": reason} if (reason := turn.finish_reason(route)) else {}
    if turn.plan.lists_forced_tokens and turn.plan.toolset is not None:
        fields[FORCED_TOKENS_FIELD] = turn.forced_token_indices
    return fields
