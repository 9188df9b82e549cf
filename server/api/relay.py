"""Pass the engine's outputs on to vLLM's routes, and show them to the context on the way.

Only here is it known how a choice ended, and only here can one engine step become several deltas. The routes put a
delta's text before its calls, so text that follows a call must travel alone or it would split that call in two.
"""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing
from copy import copy

from vllm import CompletionOutput, RequestOutput

from hermes_xml.server.api.context import RequestContext
from hermes_xml.server.api.turn import ChoiceEnd
from hermes_xml.server.vllm_types import Delta, Results

_LONG_REPLY = 4096
"""In characters. To parse more, or to check its calls, could hold up the other streams."""


class DeltaText(str):
    """The text of one streamed output, with what we read in it. vLLM's routes hand it to `parse_delta` as it is."""

    choice: int
    ending: ChoiceEnd | None
    delta: Delta | None
    """None beside a reasoning parser with other tags: the text can be read only once that parser has split it."""


async def relay(context: RequestContext, results: Results) -> Results:
    """In a stream, yield one result for each delta, whose text is a `DeltaText`."""
    async with aclosing(results):
        async for result in results:
            if not context.plan.streamed:
                for output in result.outputs:
                    await _read_if_long(context, context.note(output))
                yield result
                continue
            for output in result.outputs:
                for part in _parts(context, result, output):
                    yield part
            if context.connection.keep_alive and context.plan.toolset is not None:
                await context.connection.keep_alive()


async def _read_if_long(context: RequestContext, ending: ChoiceEnd | None) -> None:
    """vLLM asks for a whole reply on its event loop, and then finds it read."""
    if ending is not None and context.plan.sees_reasoning and len(ending.text) > _LONG_REPLY:
        await asyncio.to_thread(context.choice(ending.index).read_whole, ending.text, ending)


def _parts(context: RequestContext, result: RequestOutput, output: CompletionOutput) -> Iterator[RequestOutput]:
    """The first carries the output's text and tokens, and the last its end."""
    ending = context.note(output)
    deltas = context.choice(output.index).read_step(output.text, ending) if context.plan.sees_reasoning else []
    for position, delta in enumerate(deltas or [None]):
        is_first, is_last = position == 0, position >= len(deltas) - 1
        step = DeltaText(output.text if is_first else "")
        step.choice, step.ending, step.delta = output.index, ending if is_last else None, delta
        part, piece = copy(result), copy(output)
        part.outputs, piece.text = [piece], step
        part.finished = result.finished and is_last and output is result.outputs[-1]
        if not is_first:
            piece.token_ids = []
            piece.logprobs = None if output.logprobs is None else []
        if not is_last:
            piece.finish_reason = piece.stop_reason = None
        yield part
