"""Patches for the API server of vLLM 0.32 and before."""

import inspect
from functools import wraps
from typing import Any

from hermes_xml.protocol.routes import RequestError
from hermes_xml.server.log import logger
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import (
    CHAT_ROUTE,
    MESSAGES_ROUTE,
    RESPONSES_ROUTE,
    find,
)


def _answer_refusals(route: Function) -> Function:
    """Left to vLLM, the error could cost the client its connection, or come back as a 500."""

    @wraps(route)
    async def route_or_400(self: Any, *args: object, **kwargs: object) -> object:
        try:
            return await route(self, *args, **kwargs)
        except RequestError as refusal:
            return self.create_error_response(str(refusal))

    return route_or_400


def _mistakes_refusals() -> bool:
    return find("vllm.entrypoints.anthropic.api_router:create_error_response") is None


_refuse_on_chat = patch(
    f"{CHAT_ROUTE}.render_chat_request",
    needed=_mistakes_refusals,
    vital=False,
    loss="bad tools may get a 500 on /v1/messages",
)(_answer_refusals)
_refuse_on_responses = patch(
    f"{RESPONSES_ROUTE}.create_responses",
    needed=_mistakes_refusals,
    vital=False,
    loss="a 400 on /v1/responses may close the connection",
)(_answer_refusals)


def _packs_mask_rows() -> bool:
    """Then one request's rows follow the last one's, and a worker that drops a draft gives it the wrong ones."""
    apply = find("vllm.v1.structured_output.utils:apply_grammar_bitmask")
    return apply is not None and "mask_stride" not in inspect.unwrap(apply).__code__.co_varnames


@patch(
    f"{MESSAGES_ROUTE}.__init__",
    needed=_packs_mask_rows,
    vital=False,
    loss="start-up cannot warn of ngram_gpu with async scheduling",
)
def _warn_of_async_ngram_drafts(init: Function) -> Function:
    """This route is the last that a server makes, so it is the first place where we meet the engine's settings."""

    @wraps(init)
    def init_and_warn(route: Any, *args: object, **kwargs: object) -> None:
        init(route, *args, **kwargs)
        config = route.engine_client.vllm_config
        method = getattr(config.speculative_config, "method", None)
        if method == "ngram_gpu" and config.scheduler_config.async_scheduling:
            logger.warning(
                "hermes-xml: on this vLLM, ngram_gpu with async scheduling fails masked requests that run together "
                "with a 500. Add --no-async-scheduling, use another speculative method, or upgrade to vLLM 0.35."
            )

    return init_and_warn
