"""Rewrite a request's JSON, for this vLLM, before vLLM validates it."""

import re
from functools import cache, lru_cache
from typing import Any

from hermes_xml.protocol.rewrites.table import Rewrite, RewrittenBody, rewrite_body
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.tools import has_tools
from hermes_xml.protocol.routes import RESPONSES, Json, MalformedError, Route
from hermes_xml.server.api.preprocess import reads_every_request
from hermes_xml.server.compat import compat_modules
from hermes_xml.server.log import MOST_LISTED, literal, logger
from hermes_xml.server.symbols import find

# Types of Responses tool that only some versions serve, each with a function that those have.
_OPTIONAL_TYPES = {
    "custom": "vllm.tool_parsers.utils:custom_tool_as_function_dict",
    "tool_search": "vllm.tool_parsers.utils:is_client_tool_search",
}
_TOOL_SERVER_TYPES = frozenset({"code_interpreter", "mcp", "web_search_preview"})
"""With `--tool-server`, vLLM runs these itself."""

_SURROGATE_SIGNS = (re.compile(rb"\\u[dD][89a-fA-F]"), re.compile(rb"\xed[\xa0-\xbf]"))
"""As an escape and as bytes. One pattern for both would have no literal to start with, and be slow to search for."""


def rewritten_body(body: Json, target: Target) -> RewrittenBody:
    try:
        rewritten = rewrite_body(body, target, _compat_rewrites())
    except MalformedError:  # vLLM's own models say better what is wrong
        return RewrittenBody(body)
    for name in rewritten.left_out[:MOST_LISTED]:
        _report_left_out(literal(name))
    return rewritten


def target_for(route: Route, body: Json, text: bytes, state: Any) -> Target:
    has_tool_server = getattr(getattr(state, "args", None), "tool_server", None)
    responses = getattr(state, "openai_serving_responses", None) if route == RESPONSES else None
    previous = getattr(responses, "response_store", {}).get(str(body.get("previous_response_id")))
    return Target(
        route=route,
        is_ours=reads_every_request() or has_tools(body),
        served_types=_served_types() | (_TOOL_SERVER_TYPES if has_tool_server else set()),
        may_hold_surrogates=any(sign.search(text) for sign in _SURROGATE_SIGNS),
        stores_responses=getattr(responses, "enable_store", False),
        previous_output=[item.model_dump(exclude_none=True) for item in previous.output] if previous else [],
    )


@cache
def _served_types() -> frozenset[str]:
    return frozenset(kind for kind, symbol in _OPTIONAL_TYPES.items() if find(symbol))


@cache
def _compat_rewrites() -> list[Rewrite]:
    rows = (row for module in compat_modules("api") for row in getattr(module, "BODY_REWRITES", ()))
    return [rewrite for is_needed, rewrite in rows if is_needed()]


@lru_cache(maxsize=256)
def _report_left_out(name: str) -> None:
    logger.warning(
        "hermes-xml: the tool %s is left out of requests, as only its provider can run it. "
        "Turn it off in the client, or give the client a tool of its own for the job.",
        name,
    )
