"""Around an HTTP request: rewrite its body, restore its reply, keep its stream alive, and capture a refusal."""

import re
from functools import cache, lru_cache, wraps
from typing import Any

from hermes_xml.protocol.restore import Restorer
from hermes_xml.protocol.rewrites.table import Rewrite, RewrittenBody, rewrite_body
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.tools import has_tools
from hermes_xml.protocol.routes import (
    CHAT,
    MESSAGES,
    RESPONSES,
    ROUTES,
    Json,
    MalformedError,
    RequestError,
    Route,
    json_object,
)
from hermes_xml.server.api import asgi
from hermes_xml.server.api.asgi import Message, Receive, Send
from hermes_xml.server.api.heartbeat import Heartbeat
from hermes_xml.server.api.preprocess import reads_every_request
from hermes_xml.server.capture.recorder import Recorder, store_from_environment
from hermes_xml.server.compat import compat_modules
from hermes_xml.server.context import Connection, current_connection
from hermes_xml.server.log import MOST_LISTED, literal, logger
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import find

# Each path that takes the body of one of the three routes.
_PATHS: dict[str, Route] = {
    **{route: route for route in ROUTES},
    **{f"{route}/render": route for route in ROUTES},
    f"{MESSAGES}/count_tokens": MESSAGES,
    "/tokenize": CHAT,
}
# Types of Responses tool that only some versions serve, each with a function that those have.
_OPTIONAL_TYPES = {
    "custom": "vllm.tool_parsers.utils:custom_tool_as_function_dict",
    "tool_search": "vllm.tool_parsers.utils:is_client_tool_search",
}
_TOOL_SERVER_TYPES = frozenset({"code_interpreter", "mcp", "web_search_preview"})
"""With `--tool-server`, vLLM runs these itself."""

_SURROGATE_SIGNS = (re.compile(rb"\\u[dD][89a-fA-F]"), re.compile(rb"\xed[\xa0-\xbf]"))
"""As an escape and as bytes. One pattern for both would have no literal to start with, and be slow to search for."""

_PARSED_BODY = "hermes_xml.body"
"""A key of the ASGI scope."""
_LOSS = "some requests of Codex and Claude Code get a 400"


@patch("starlette.requests:Request.json", vital=False, loss=_LOSS)
def _hand_over_parsed_body(parse: Function) -> Function:
    """FastAPI validates what this returns. So a body is parsed once, and a rewritten one is never written out."""

    @wraps(parse)
    async def parsed_body(request: Any) -> Any:
        return request.scope[_PARSED_BODY] if _PARSED_BODY in request.scope else await parse(request)

    return parsed_body


@patch(
    "fastapi.routing:APIRoute.handle",
    takes=("scope", "receive", "send"),
    vital=False,
    loss=f"{_LOSS}, nothing is captured, and some streams are silent while a call is held",
)
def _wrap_routes(handle: Function) -> Function:
    store = store_from_environment()

    @wraps(handle)
    async def handle_route(endpoint: Any, scope: Message, receive: Receive, send: Send) -> None:
        route = _PATHS.get(endpoint.path)
        if route is None or scope["method"] != "POST":
            await handle(endpoint, scope, receive, send)
            return
        text = await asgi.read_body(receive)
        if text is None:
            return
        recorder = Recorder(store, route, text) if store and endpoint.path == route else None
        if recorder:
            send = asgi.noting_refusals(send, recorder.save_refusal)
        body = json_object(text)
        try:
            restorer = _rewrite(route, body, text, scope) if body is not None else None
        except RequestError as error:
            await asgi.refuse(send, route, str(error))
            return
        keep_alive = None
        if route != CHAT:  # which sends empty deltas
            send = heartbeat = Heartbeat(send, route, is_resumable=bool(body and body.get("background")))
            keep_alive = heartbeat.beat
        if restorer and endpoint.path == RESPONSES:
            send = asgi.RestoringSend(send, restorer)
        token = current_connection.set(Connection(recorder, keep_alive))
        try:
            await handle(endpoint, scope, asgi.replaying(text, receive), send)
        except Exception as error:  # vLLM answers these further out, and takes a ValueError for the client's
            if recorder:
                recorder.save_refusal(400 if isinstance(error, ValueError) else 500, str(error))
            raise
        finally:
            current_connection.reset(token)

    return handle_route


def _rewrite(route: Route, body: Json, text: bytes, scope: Message) -> Restorer | None:
    """Leave the body for vLLM in the scope, and return what must restore the reply."""
    try:
        rewritten = rewrite_body(body, _target(route, body, text, scope["app"].state), _compat_rewrites())
    except MalformedError:  # vLLM's own models say better what is wrong
        rewritten = RewrittenBody(body)
    scope[_PARSED_BODY] = rewritten.body
    for name in rewritten.left_out[:MOST_LISTED]:
        _report_left_out(literal(name))
    return Restorer(body, rewritten.originals) if rewritten.originals else None


def _target(route: Route, body: Json, text: bytes, state: Any) -> Target:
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
