"""An HTTP request and its reply, as ASGI passes them. vLLM validates a body before any of its methods sees it."""

import json
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, Protocol

from hermes_xml.protocol.routes import MESSAGES, Json, Route, json_object

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

START, BODY = "http.response.start", "http.response.body"
_EVENT_END = b"\n\n"


async def read_body(receive: Receive) -> bytes | None:
    """None if the client has hung up."""
    chunks = []
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(chunks)
    return None


def replaying(body: bytes, receive: Receive) -> Receive:
    """Gives `body`, and then waits on the client again, as vLLM does to learn of a hang-up."""
    pending: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def receive_again() -> Message:
        return pending.pop() if pending else await receive()

    return receive_again


def _with_length(headers: list[tuple[bytes, bytes]], body: bytes) -> list[tuple[bytes, bytes]]:
    others = [header for header in headers if header[0].lower() != b"content-length"]
    return [*others, (b"content-length", str(len(body)).encode())]


async def refuse(send: Send, route: Route, cause: str) -> None:
    """Answer with a 400, in the shape of the route's own errors."""
    error: Json = {"error": {"message": cause, "type": "BadRequestError", "param": None, "code": 400}}
    if route == MESSAGES:
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": cause}}
    body = json.dumps(error).encode()
    await send({"type": START, "status": 400, "headers": _with_length([(b"content-type", b"application/json")], body)})
    await send({"type": BODY, "body": body})


def after(wait: Callable[[], Awaitable[None]], send: Send) -> Send:
    async def wait_and_send(message: Message) -> None:
        await wait()
        await send(message)

    return wait_and_send


def with_header(send: Send, name: str, value: str) -> Send:
    async def send_with_header(message: Message) -> None:
        if message["type"] == START:
            message = {**message, "headers": [*message["headers"], (name.encode(), value.encode())]}
        await send(message)

    return send_with_header


def noting_refusals(send: Send, note: Callable[[int, str], None]) -> Send:
    """`note` gets the status and the message of an error."""
    status = 200

    async def send_and_note(message: Message) -> None:
        nonlocal status
        if message["type"] == START:
            status = message["status"]
        elif status >= 400 and not message.get("more_body"):
            note(status, _error_message(message.get("body", b"")))
        await send(message)

    return send_and_note


def _error_message(body: bytes) -> str:
    error = (json_object(body) or {}).get("error")
    return str(error["message"]) if isinstance(error, dict) and "message" in error else body.decode(errors="replace")


class Editor(Protocol):
    def whole(self, body: bytes) -> bytes: ...

    def event(self, text: bytes) -> bytes:
        """An event of a stream, less the blank line that ends it. Nothing is sent for an empty one."""


class EditingSend:
    """Passes a reply through an editor. An error goes by as it is."""

    def __init__(self, send: Send, editor: Editor) -> None:
        self._send = send
        self._editor = editor
        self._start: Message = {}
        self._streamed = False
        self._unread = b""

    async def __call__(self, message: Message) -> None:
        if message["type"] == START:
            self._start = message
            self._streamed = b"event-stream" in dict(message["headers"]).get(b"content-type", b"")
            if self._streamed or message["status"] != 200:
                await self._send(message)
        elif message["type"] != BODY or self._start["status"] != 200:
            await self._send(message)
        elif self._streamed:
            *events, self._unread = (self._unread + message.get("body", b"")).split(_EVENT_END)
            for event in filter(None, map(self._editor.event, events)):
                await self._send({"type": BODY, "body": event + _EVENT_END, "more_body": True})
            if not message.get("more_body"):
                await self._send({"type": BODY})
        else:
            self._unread += message.get("body", b"")
            if not message.get("more_body"):
                await self._send_whole()

    async def _send_whole(self) -> None:
        body = self._editor.whole(self._unread)
        await self._send({**self._start, "headers": _with_length(self._start["headers"], body)})
        await self._send({"type": BODY, "body": body})
