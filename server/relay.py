"""Pass the engine's outputs on to vLLM's routes, reading them on the way.

Only here is it known how a choice ended, and only here can one engine step become several deltas. The routes put a
delta's text before its calls, so text that follows a call must travel alone or it would split that call in two.
"""

from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from copy import copy
from typing import Any

from hermes_xml.server.plan import Plan, Step
from hermes_xml.server.reading import DeltaStream, was_cut


async def relay_whole(plan: Plan, results: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    async with aclosing(results):
        async for result in results:
            plan.outputs += [output for output in result.outputs if output.finish_reason]
            yield result


async def relay_stream(plan: Plan, results: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    """Yield one result for each delta, with that delta in `plan.step` for the parser to hand over."""
    streams: defaultdict[int, DeltaStream] = defaultdict(lambda: DeltaStream(plan))
    async with aclosing(results):
        async for result in results:
            for output in result.outputs:
                stream = streams[output.index]
                if output.finish_reason:
                    deltas = stream.finish(output.text, was_cut(output))
                    plan.outputs.append(output)
                    plan.problems.append(stream.told)
                else:
                    deltas = stream.feed(output.text) or [None]
                if len(deltas) == len(result.outputs) == 1:
                    plan.step = Step(deltas[0], output.finish_reason, stream.called)
                    yield result
                    continue
                for position, delta in enumerate(deltas):
                    part = _part(result, output, first=position == 0, last=position == len(deltas) - 1)
                    plan.step = Step(delta, part.outputs[0].finish_reason, stream.called)
                    yield part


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
