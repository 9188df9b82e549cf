"""What the routes' replies get beyond the parser's messages: their problems, and a true finish reason."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import wraps
from typing import Any

from hermes_xml.server.context import RequestContext, context_of
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.reply.report import PROBLEMS_FIELD, problems_field, problems_for_client
from hermes_xml.server.symbols import CHAT_ROUTE, RESPONSES_ROUTE

_FINISH_REASON = re.compile(r'"finish_reason":"\w+"')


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
                choice.finish_reason = turn.finish_reason(route) or choice.finish_reason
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
            step = context.step
            if step is not None and step.ending is not None and (turn := context.turn(step.choice)):
                chunk = _FINISH_REASON.sub(f'"finish_reason":"{turn.finish_reason(route)}"', chunk)
            yield chunk
