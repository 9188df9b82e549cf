"""In the API server: send an outline of a request's tools to the engine with it."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from copy import copy
from functools import cache, wraps
from typing import Any

from prometheus_client import Counter

from hermes_xml.grammar import Toolset, Turn
from hermes_xml.server.context import context_by_id
from hermes_xml.server.drafts import OUTLINE
from hermes_xml.server.drafts.faults import log_fault
from hermes_xml.server.drafts.predictor_outline import outline
from hermes_xml.server.extra_args import context_id
from hermes_xml.server.log import logger
from hermes_xml.server.patch import Function, is_patched, patch

# It stands here so that only a server with drafts has it, which is how `hermes-xml bench` can tell.
_DRAFTED = Counter("hermes_xml_drafted_requests", "Requests that were sent to the engine with drafts from their tools.")


@patch(
    "vllm.v1.engine.async_llm:AsyncLLM.generate",
    takes=("prompt", "sampling_params"),
    vital=False,
    loss="no request gets drafts",
)
def _send_outline(generate: Function) -> Function:
    @wraps(generate)
    def generate_with_outline(self: Any, prompt: Any, sampling_params: Any, *args: Any, **kwargs: Any) -> Any:
        def run(text: str | None) -> Any:
            return generate(self, prompt, _with_outline(sampling_params, text), *args, **kwargs)

        if not is_patched("relay"):
            _warn_of_other_parser()
        context = context_by_id(context_id(sampling_params))
        if context is None or context.plan.toolset is None or not context.plan.options.drafts:
            return run(None)
        return _outline_and_run(context.plan.toolset, context.plan.turn, run)

    return generate_with_outline


async def _outline_and_run(toolset: Toolset, turn: Turn, run: Function) -> AsyncGenerator[Any, None]:
    """The first outline of a large toolset is slow enough to stall other streams, so a thread makes it."""
    text = None
    try:
        text = await asyncio.to_thread(outline, toolset, turn)
        _DRAFTED.inc()
    except Exception:
        log_fault("outline a request's tools")
    async with aclosing(run(text)) as results:
        async for result in results:
            yield result


def _with_outline(params: Any, text: str | None) -> Any:
    """A copy, so that nothing can come back in a reply. An outline that a client put into `vllm_xargs` is replaced."""
    extra_args = getattr(params, "extra_args", None) or {}
    if text is None and OUTLINE not in extra_args:
        return params
    params = copy(params)
    params.extra_args = {**extra_args, OUTLINE: text}
    return params


@cache
def _warn_of_other_parser() -> None:
    logger.warning("hermes-xml: no request gets drafts from its tools without --tool-call-parser hermes_xml.")
