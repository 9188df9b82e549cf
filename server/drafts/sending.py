"""In the API server: send an outline of a request's tools to the engine with it."""

from copy import copy
from functools import cache, wraps
from typing import Any

from prometheus_client import Counter

from hermes_xml.server.drafts import OUTLINE
from hermes_xml.server.drafts.faults import log_fault
from hermes_xml.server.drafts.predictor_outline import outline
from hermes_xml.server.hook import Function, hook, is_provided
from hermes_xml.server.log import logger
from hermes_xml.server.ticket import reader_with, ticket_of

# It stands here so that only a server with drafts has it, which is how `hermes-xml bench` can tell.
_DRAFTED = Counter("hermes_xml_drafted_requests", "Requests that were sent to the engine with drafts from their tools.")


@hook("vllm.v1.engine.async_llm:AsyncLLM.generate", takes=("prompt", "sampling_params"), loss="no request gets drafts")
def _send_outline(generate: Function) -> Function:
    @wraps(generate)
    def generate_with_outline(self: Any, prompt: Any, sampling_params: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_provided("relay"):
            _warn_of_other_parser()
        return generate(self, prompt, _with_outline(sampling_params), *args, **kwargs)

    return generate_with_outline


@cache
def _warn_of_other_parser() -> None:
    logger.warning("hermes-xml: no request gets drafts from its tools without --tool-call-parser hermes_xml.")


def _with_outline(params: Any) -> Any:
    """A copy, so that nothing can come back in a reply. An outline that a client put into `vllm_xargs` is dropped."""
    if not getattr(params, "extra_args", None):
        return params
    params = copy(params)
    params.extra_args = {key: value for key, value in params.extra_args.items() if key != OUTLINE}
    reader = reader_with(ticket_of(params))
    if reader is None or reader.plan.toolset is None or not reader.plan.options.drafts:
        return params
    try:
        params.extra_args[OUTLINE] = outline(reader.plan.toolset, reader.plan.turn)
    except Exception:
        log_fault("outline a request's tools")
    else:
        _DRAFTED.inc()
    return params
