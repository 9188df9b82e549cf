"""Keep a stream from going silent while the parser holds a call, on the routes that drop empty deltas."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from hermes_xml.server.reply.choice import QUIET_SECONDS
from hermes_xml.server.reply.reader import Reader

_PING = 'event: ping\ndata: {"type": "ping"}\n\n'


def with_pings(reader: Reader, events: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
    """For /v1/messages, whose protocol has an event for this."""
    return _with_beats(reader, events, lambda: _PING)


async def with_progress(reader: Reader, events: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    """For /v1/responses: say again that the response is in progress."""
    progress, number = None, 0
    async with aclosing(_with_beats(reader, events, lambda: progress and progress.model_copy())) as beating:
        async for event in beating:
            if event.type == "response.in_progress":
                progress = event
            event.sequence_number = number
            number += 1
            yield event


async def _with_beats(
    reader: Reader, events: AsyncGenerator[Any, None], beat: Callable[[], Any]
) -> AsyncGenerator[Any, None]:
    """A beat says that the model is writing, so a request that only waits for the engine gets none."""
    while True:
        step = reader.step
        waiting = asyncio.ensure_future(anext(events, None))
        try:
            while not (await asyncio.wait([waiting], timeout=QUIET_SECONDS))[0]:
                if reader.step is not step and (filler := beat()):
                    step = reader.step
                    yield filler
        finally:
            waiting.cancel()  # if it is still waiting, the client has hung up, and this aborts the request
        if waiting.result() is None:
            return
        yield waiting.result()
