"""Around an HTTP request: rewrite its body, edit its reply, keep its stream alive, and report a rejection."""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache, partial, wraps

from fastapi.routing import APIRoute

from hermes_xml.protocol.restore import Restorer
from hermes_xml.protocol.rewrites.older_shapes import has_only_functions
from hermes_xml.protocol.rewrites.table import Rewrite, RewrittenBody, rewrite_body
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.tools import has_tools
from hermes_xml.protocol.rewrites.walk import map_entries
from hermes_xml.protocol.routes import (
    CHAT,
    LEVEL_HEADER,
    MESSAGES,
    PROBE_HEADER,
    RESPONSES,
    ROUTES,
    Json,
    MalformedError,
    RequestError,
    Route,
    json_object,
    objects_in,
    reading_json,
)
from hermes_xml.protocol.xargs import CONTEXT_ID
from hermes_xml.server import NAME
from hermes_xml.server.api import asgi
from hermes_xml.server.api.asgi import Heartbeat, Message, Receive, Send
from hermes_xml.server.api.capture import Recorder, capture_store
from hermes_xml.server.api.context import Connection, current_connection
from hermes_xml.server.api.preprocess import default_level, reads_every_request
from hermes_xml.server.api.replies import (
    DerenderedCut,
    FunctionCallReply,
    MessagesOpenCall,
    MessagesProblems,
    MessagesWholeCall,
    ResponsesOpenCall,
    ResponsesRestorer,
)
from hermes_xml.server.api.report import Reporter
from hermes_xml.server.log import MOST_LISTED, literal, logger
from hermes_xml.server.patch import Function, compat_modules, patch
from hermes_xml.server.symbols import find

# Each path that takes the body of one of the three routes.
_PATHS: dict[str, Route] = {
    **{route: route for route in ROUTES},
    **{f"{route}/render": route for route in ROUTES},
    f"{MESSAGES}/count_tokens": MESSAGES,
    "/tokenize": CHAT,
}

_COMPLETIONS = "/v1/completions"
_HOW_TO_MASK_COMPLETION = (
    f"Use {CHAT}, or print the grammar with `hermes-xml grammar tools.json --ebnf` and send that text as "
    '"structured_outputs": {"grammar": TEXT}. vLLM applies it once the reasoning has ended.'
)


@patch(
    "fastapi.routing:APIRoute.handle",
    takes=("scope", "receive", "send"),
    vital=False,
    loss="some requests of Codex and Claude Code get a 400, no 400 is logged, /v1/messages lists no problems, "
    "and some streams are silent while a call is held",
)
def _wrap_routes(handle: Function) -> Function:
    store = capture_store()

    @wraps(handle)
    async def handle_route(endpoint: APIRoute, scope: Message, receive: Receive, send: Send) -> None:
        is_probe = PROBE_HEADER.encode() in dict(scope["headers"])
        if is_probe:
            send = asgi.with_header(send, LEVEL_HEADER, default_level())
        route = _PATHS.get(endpoint.path)
        if endpoint.path == f"{CHAT}/derender":
            send = asgi.EditingSend(send, DerenderedCut())
        if endpoint.path in (_COMPLETIONS, f"{_COMPLETIONS}/render"):
            await _handle_completion(partial(handle, endpoint), scope, receive, send)
            return
        if route is None or scope["method"] != "POST":
            await handle(endpoint, scope, receive, send)
            return
        text = await asgi.read_body(receive)
        if text is None:
            return
        generates = endpoint.path == route
        recorder = Recorder(store, route, text) if store and generates else None
        reporter = Reporter(recorder, is_probe)
        if recorder:
            send = asgi.after(reporter.wait_for_captures, send)
        if generates:
            send = asgi.noting_rejections(send, partial(reporter.report_rejection, route))
        body = json_object(text)
        try:
            text, restorer = (text, None) if body is None else _rewrite(endpoint.path, body, text, scope["app"].state)
        except RequestError as error:
            await asgi.reject(send, route, str(error))
            return
        keep_alive = None
        if route != CHAT:  # which sends empty deltas
            send = heartbeat = Heartbeat(send, route, is_resumable=bool(body and body.get("background")))
            keep_alive = heartbeat.beat
        user_agent = dict(scope["headers"]).get(b"user-agent", b"").decode("latin-1")
        for editor in _editors_for(endpoint.path, body or {}, restorer, reporter, user_agent):
            send = asgi.EditingSend(send, editor)
        token = current_connection.set(Connection(reporter, keep_alive, user_agent, only_renders=not generates))
        try:
            await handle(endpoint, scope, asgi.replaying(text, receive), send)
        except Exception as error:  # vLLM answers these further out
            if generates:
                reporter.report_rejection(route, status_for(error), str(error))
                await reporter.wait_for_captures()
            raise
        finally:
            current_connection.reset(token)

    return handle_route


def _editors_for(
    path: str, body: Json, restorer: Restorer | None, reporter: Reporter, user_agent: str
) -> Iterator[asgi.Editor]:
    """The last one sees the reply first."""
    if path == RESPONSES and body.get("stream") and body.get("tools"):
        yield ResponsesOpenCall()
    if path == RESPONSES and restorer:
        yield ResponsesRestorer(restorer)
    if path == CHAT and has_only_functions(body):
        yield FunctionCallReply()
    if path == MESSAGES:
        yield MessagesWholeCall() if user_agent.startswith(MessagesWholeCall.CLIENT) else MessagesOpenCall()
        yield MessagesProblems(reporter)


async def _handle_completion(handle: Function, scope: Message, receive: Receive, send: Send) -> None:
    """That route has no tools, so a setting of ours would be ignored in silence."""
    text = await asgi.read_body(receive)
    if text is None:
        return
    body = (json_object(text) if NAME.encode() in text else None) or {}
    names = (name for fields in objects_in([body, body.get("vllm_xargs")]) for name in fields)
    if setting := next((name for name in names if name.startswith(NAME) and name != CONTEXT_ID), None):
        await asgi.reject(send, CHAT, f"{literal(setting)} has no effect on {_COMPLETIONS}. {_HOW_TO_MASK_COMPLETION}")
    else:
        await handle(scope, asgi.replaying(text, receive), send)


def _rewrite(path: str, sent: Json, text: bytes, state: object) -> tuple[bytes, Restorer | None]:
    """The body that vLLM is to read, and what must restore the reply."""
    body = sent
    if path == "/tokenize" and sent.get("messages") == objects_in(sent.get("messages")):
        body = map_entries(sent, _with_content)
    rewritten = rewritten_body(body, target_for(_PATHS[path], body, text, state))
    if rewritten.body is not sent:
        with reading_json():
            text = json.dumps(rewritten.body).encode()
    return text, Restorer(body, rewritten.originals) if rewritten.originals else None


def _with_content(message: Json) -> Json:
    """Beside null content, pydantic makes an iterator of the calls, and the request log of /tokenize uses that up."""
    return {**message, "content": ""} if message.get("content") is None else message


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


def target_for(route: Route, body: Json, text: bytes, state: object) -> Target:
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


_ERROR_RESPONSE = (
    "vllm.entrypoints.serve.exception_handling.error_response:create_error_response",
    "vllm.entrypoints.serve.utils.error_response:create_error_response",
    "vllm.entrypoints.utils:create_error_response",
)


def status_for(error: Exception) -> int:
    """The HTTP status with which vLLM answers it."""
    if create := find(*_ERROR_RESPONSE):
        return int(create(error).error.code)
    return 400 if isinstance(error, ValueError) else 500
