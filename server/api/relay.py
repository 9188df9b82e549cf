"""Pass the engine's outputs on to vLLM's routes, and show them to the context on the way.

Only here is it known how a choice ended, and only here can one engine step become several deltas. The routes put a
delta's text before its calls, so text that follows a call must travel alone or it would split that call in two.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from copy import copy
from typing import Any

from hermes_xml.server.api.context import RequestContext, StreamStep
from hermes_xml.server.api.turn import ChoiceEnd

_LONG_REPLY = 4096
"""In characters. To parse more, or to check its calls, could hold up the other streams."""


async def relay(context: RequestContext, results: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    """In a stream, yield one result for each delta, with `context.step` set to it for the parser class to hand over."""
    async with aclosing(results):
        async for result in results:
            if not context.plan.streamed:
                for output in result.outputs:
                    await _read_if_long(context, context.note(output))
                yield result
                continue
            for output in result.outputs:
                for part, step in _parts(context, result, output):
                    context.step = step
                    yield part
            if context.connection.keep_alive and context.plan.toolset is not None:
                await context.connection.keep_alive()


async def _read_if_long(context: RequestContext, ending: ChoiceEnd | None) -> None:
    """vLLM asks for a whole reply on its event loop, and then finds it read."""
    if ending is not None and context.plan.sees_reasoning and len(ending.text) > _LONG_REPLY:
        await asyncio.to_thread(context.choice(ending.index).read_whole, ending.text, ending)


def _parts(context: RequestContext, result: Any, output: Any) -> Iterator[tuple[Any, StreamStep]]:
    ending = context.note(output)
    # Beside a reasoning parser with other tags, the text can be read only once that parser has split it.
    deltas = context.choice(output.index).read_step(output.text, ending) if context.plan.sees_reasoning else []
    deltas = deltas or [None]
    if len(deltas) == len(result.outputs) == 1:
        yield result, StreamStep(output.index, ending, deltas[0])
        return
    for position, delta in enumerate(deltas):
        last = position == len(deltas) - 1
        part = _part(result, output, first=position == 0, last=last)
        yield part, StreamStep(output.index, ending if last else None, delta)


def _part(result: Any, output: Any, first: bool, last: bool) -> Any:
    """A share of one output: the first carries its tokens, and the last its end."""
    part, piece = copy(result), copy(output)
    part.outputs = [piece]
    part.finished = result.finished and last and output is result.outputs[-1]
    if not first:
        piece.text, piece.token_ids = "", []
        piece.logprobs = None if output.logprobs is None else []
    if not last:
        piece.finish_reason = piece.stop_reason = None
    return part
