"""Around an HTTP request: rewrite its body, edit its reply, keep its stream alive, and report a refusal."""

from functools import partial, wraps
from typing import Any

from hermes_xml.protocol.restore import Restorer
from hermes_xml.protocol.rewrites.older_shapes import has_only_functions
from hermes_xml.protocol.rewrites.walk import map_entries
from hermes_xml.protocol.routes import (
    CHAT,
    LEVEL_HEADER,
    MESSAGES,
    PROBE_HEADER,
    RESPONSES,
    ROUTES,
    Json,
    RequestError,
    Route,
    json_object,
    objects_in,
)
from hermes_xml.server.api import asgi
from hermes_xml.server.api.asgi import Message, Receive, Send
from hermes_xml.server.api.body import rewritten_body, target_for
from hermes_xml.server.api.editors import DerenderedCut, FunctionCallReply, MessagesProblems, ResponsesRestorer
from hermes_xml.server.api.errors import status_for
from hermes_xml.server.api.heartbeat import Heartbeat
from hermes_xml.server.api.preprocess import default_level
from hermes_xml.server.capture.recorder import Recorder, capture_store
from hermes_xml.server.context import Connection, current_connection
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.reply.report import Reporter

# Each path that takes the body of one of the three routes.
_PATHS: dict[str, Route] = {
    **{route: route for route in ROUTES},
    **{f"{route}/render": route for route in ROUTES},
    f"{MESSAGES}/count_tokens": MESSAGES,
    "/tokenize": CHAT,
}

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
    loss=f"{_LOSS}, no refusal is logged, /v1/messages lists no problems, and some streams are silent while a call "
    "is held",
)
def _wrap_routes(handle: Function) -> Function:
    store = capture_store()

    @wraps(handle)
    async def handle_route(endpoint: Any, scope: Message, receive: Receive, send: Send) -> None:
        is_probe = PROBE_HEADER.encode() in dict(scope["headers"])
        if is_probe:
            send = asgi.with_header(send, LEVEL_HEADER, default_level())
        route = _PATHS.get(endpoint.path)
        if endpoint.path == f"{CHAT}/derender":
            send = asgi.EditingSend(send, DerenderedCut())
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
            send = asgi.noting_refusals(send, partial(reporter.report_refusal, route))
        body = json_object(text)
        try:
            restorer = _rewrite(endpoint.path, body, text, scope) if body is not None else None
        except RequestError as error:
            await asgi.refuse(send, route, str(error))
            return
        keep_alive = None
        if route != CHAT:  # which sends empty deltas
            send = heartbeat = Heartbeat(send, route, is_resumable=bool(body and body.get("background")))
            keep_alive = heartbeat.beat
        if editor := _editor_for(endpoint.path, body or {}, restorer, reporter):
            send = asgi.EditingSend(send, editor)
        user_agent = dict(scope["headers"]).get(b"user-agent", b"").decode("latin-1")
        token = current_connection.set(Connection(reporter, keep_alive, user_agent, only_renders=not generates))
        try:
            await handle(endpoint, scope, asgi.replaying(text, receive), send)
        except Exception as error:  # vLLM answers these further out
            if generates:
                reporter.report_refusal(route, status_for(error), str(error))
                await reporter.wait_for_captures()
            raise
        finally:
            current_connection.reset(token)

    return handle_route


def _editor_for(path: str, body: Json, restorer: Restorer | None, reporter: Reporter) -> asgi.Editor | None:
    if path == RESPONSES and restorer:
        return ResponsesRestorer(restorer)
    if path == CHAT and has_only_functions(body):
        return FunctionCallReply()
    return MessagesProblems(reporter) if path == MESSAGES else None


def _rewrite(path: str, body: Json, text: bytes, scope: Message) -> Restorer | None:
    """Leave the body for vLLM in the scope, and return what must restore the reply."""
    route = _PATHS[path]
    if path == "/tokenize" and body.get("messages") == objects_in(body.get("messages")):
        body = map_entries(body, _with_content)
    rewritten = rewritten_body(body, target_for(route, body, text, scope["app"].state))
    scope[_PARSED_BODY] = rewritten.body
    return Restorer(body, rewritten.originals) if rewritten.originals else None


def _with_content(message: Json) -> Json:
    """Beside null content, pydantic makes an iterator of the calls, and the request log of /tokenize uses that up."""
    return {**message, "content": ""} if message.get("content") is None else message
