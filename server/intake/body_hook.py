"""Around an HTTP request: mend its body, restore its reply, and capture it if it is refused."""

import json
from functools import cache, lru_cache, wraps
from typing import Any

from hermes_xml.server.capture.recorder import capture_refusal, recording, store_from_environment
from hermes_xml.server.hook import Function, hook
from hermes_xml.server.intake import exchange
from hermes_xml.server.intake.body import Mended, mend_body
from hermes_xml.server.intake.exchange import Message, Receive, Send
from hermes_xml.server.intake.restore import Restorer
from hermes_xml.server.intake.routes import (
    MESSAGES,
    RESPONSES,
    ROUTES,
    Json,
    MalformedError,
    RequestError,
    Route,
    json_object,
    reading_json,
)
from hermes_xml.server.log import MOST_LISTED, literal, logger
from hermes_xml.server.places import find

# Each path that takes the body of one of the three routes.
_PATHS: dict[str, Route] = {
    **{route: route for route in ROUTES},
    **{f"{route}/render": route for route in ROUTES},
    f"{MESSAGES}/count_tokens": MESSAGES,
}
# Types of Responses tool that only some versions serve, each with a function that those have.
_TYPE_MARKS = {
    "custom": "vllm.tool_parsers.utils:custom_tool_as_function_dict",
    "tool_search": "vllm.tool_parsers.utils:is_client_tool_search",
}
_TOOL_SERVER_TYPES = frozenset({"code_interpreter", "mcp", "web_search_preview"})
"""With `--tool-server`, vLLM runs these itself."""


@hook(
    "fastapi.routing:APIRoute.handle",
    takes=("scope", "receive", "send"),
    loss="some requests of Codex and Claude Code get a 400, and nothing is captured",
)
def _take_in_requests(handle: Function) -> Function:
    store = store_from_environment()

    @wraps(handle)
    async def handle_mended(endpoint: Any, scope: Message, receive: Receive, send: Send) -> None:
        route = _PATHS.get(endpoint.path)
        if route is None or scope["method"] != "POST":
            await handle(endpoint, scope, receive, send)
            return
        body = await exchange.read_body(receive)
        if body is None:
            return
        with recording(store if endpoint.path == route else None, route, body):
            send = exchange.noting_refusals(send, capture_refusal) if store else send
            try:
                body, restorer = _mend(route, body, _has_tool_server(scope))
            except RequestError as error:
                await exchange.refuse(send, route, str(error))
                return
            if restorer and endpoint.path == RESPONSES:
                send = exchange.RestoringSend(send, restorer)
            scope["headers"] = exchange.with_length(scope["headers"], body)
            try:
                await handle(endpoint, scope, exchange.replaying(body, receive), send)
            except Exception as error:  # vLLM answers these further out, and takes a ValueError for the client's
                capture_refusal(400 if isinstance(error, ValueError) else 500, str(error))
                raise

    return handle_mended


def _has_tool_server(scope: Message) -> bool:
    return bool(getattr(getattr(scope["app"].state, "args", None), "tool_server", None))


def _mend(route: Route, text: bytes, has_tool_server: bool) -> tuple[bytes, Restorer | None]:
    """The body for vLLM, and what must restore the reply. A malformed body is left for vLLM to find fault with."""
    body = json_object(text)
    if body is None:
        return text, None
    try:
        with reading_json():
            mended = mend_for_vllm(route, body, has_tool_server)
            mended_text = text if mended.body == body else json.dumps(mended.body).encode()
    except MalformedError:
        return text, None
    for name in mended.left_out[:MOST_LISTED]:
        _report_left_out(literal(name))
    return mended_text, Restorer(body, mended.originals) if mended.originals else None


def mend_for_vllm(route: Route, body: Json, has_tool_server: bool) -> Mended:
    """The mends that an old vLLM needs are hooks on this function."""
    return mend_body(route, body, _served_types() | (_TOOL_SERVER_TYPES if has_tool_server else set()))


@cache
def _served_types() -> frozenset[str]:
    return frozenset(kind for kind, mark in _TYPE_MARKS.items() if find(mark))


@lru_cache(maxsize=256)
def _report_left_out(name: str) -> None:
    logger.warning(
        "hermes-xml: the tool %s is left out of requests, as only its provider can run it. "
        "Turn it off in the client, or give the client a tool of its own for the job.",
        name,
    )
