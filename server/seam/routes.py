"""What the three routes' replies get beyond the parser's messages: problems, a true finish reason, signs of life."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import wraps
from typing import Any, TypeGuard

from hermes_xml.server.hook import Function, hook
from hermes_xml.server.places import CHAT_ROUTE, MESSAGES_ROUTE, RESPONSES_ROUTE
from hermes_xml.server.reply.finished import FinishedTurn
from hermes_xml.server.reply.heartbeat import with_pings, with_progress
from hermes_xml.server.reply.reader import Reader
from hermes_xml.server.reply.report import PROBLEMS_FIELD, problems_for_client
from hermes_xml.server.seam.rendering import current_reader
from hermes_xml.server.ticket import reader_of

_FINISH_REASON = re.compile(r'"finish_reason":"\w+"')


@hook(
    f"{CHAT_ROUTE}.chat_completion_full_generator",
    takes=("request",),
    loss="chat replies do not list their problems, and a cut turn may not report `length`",
)
def _complete_chat_reply(reply: Function) -> Function:
    @wraps(reply)
    async def completed_reply(route: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        response = await reply(route, request, *args, **kwargs)
        reader = reader_of(request)
        for choice in getattr(response, "choices", ()):
            if reader is not None and (turn := reader.turn(choice.index)):
                choice.finish_reason = _finish_reason(turn, route)
                if problems := problems_for_client(turn):
                    setattr(choice.message, PROBLEMS_FIELD, problems)
        return response

    return completed_reply


@hook(
    f"{CHAT_ROUTE}.chat_completion_stream_generator",
    takes=("request",),
    loss="a cut stream may report `tool_calls`",
)
def _correct_streamed_finish_reasons(stream: Function) -> Function:
    async def corrected(route: Any, reader: Reader, chunks: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
        async with aclosing(chunks):
            async for chunk in chunks:
                step = reader.step
                if step is not None and step.ending is not None and (turn := reader.turn(step.choice)):
                    chunk = _FINISH_REASON.sub(f'"finish_reason":"{_finish_reason(turn, route)}"', chunk)
                yield chunk

    @wraps(stream)
    def truthful_stream(route: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        chunks, reader = stream(route, request, *args, **kwargs), reader_of(request)
        return chunks if reader is None else corrected(route, reader, chunks)

    return truthful_stream


def _finish_reason(turn: FinishedTurn, route: Any) -> str | None:
    """`tool_calls` needs a whole call, and never hides `length`. For a named tool, OpenAI's chat API has `stop`."""
    named_in_chat = turn.plan.turn.tool is not None and not hasattr(route, "create_messages")
    if turn.reply.calls and turn.ending.finish_reason == "stop" and not named_in_chat:
        return "tool_calls"
    return turn.ending.finish_reason


@hook(
    f"{RESPONSES_ROUTE}.responses_full_generator",
    takes=("request",),
    loss="/v1/responses does not list a reply's problems",
)
def _add_problems_to_response(reply: Function) -> Function:
    @wraps(reply)
    async def reply_with_problems(route: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        response = await reply(route, request, *args, **kwargs)
        reader = reader_of(request)
        turns = reader.turns() if reader else []
        if problems := [problem for turn in turns for problem in problems_for_client(turn)]:
            setattr(response, PROBLEMS_FIELD, problems)
        return response

    return reply_with_problems


@hook(f"{MESSAGES_ROUTE}.create_messages", loss="/v1/messages is silent while a call is held")
def _ping_while_holding(create: Function) -> Function:
    @wraps(create)
    async def create_with_pings(*args: Any, **kwargs: Any) -> Any:
        current_reader.set(None)
        reply = await create(*args, **kwargs)
        reader = current_reader.get()
        return with_pings(reader, reply) if _may_hold_calls(reader) and isinstance(reply, AsyncGenerator) else reply

    return create_with_pings


@hook(
    f"{RESPONSES_ROUTE}.responses_stream_generator",
    takes=("request",),
    loss="/v1/responses is silent while a call is held",
)
def _show_progress_while_holding(stream: Function) -> Function:
    @wraps(stream)
    def stream_with_progress(route: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        events, reader = stream(route, request, *args, **kwargs), reader_of(request)
        return with_progress(reader, events) if _may_hold_calls(reader) else events

    return stream_with_progress


def _may_hold_calls(reader: Reader | None) -> TypeGuard[Reader]:
    return reader is not None and reader.plan.toolset is not None
