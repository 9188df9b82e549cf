"""An HTTP request and its reply, as ASGI passes them. vLLM validates a body before any of its methods sees it."""

import json
import re
import time
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, Protocol

from hermes_xml.protocol.routes import MESSAGES, Json, Route, json_object
from hermes_xml.server.api.choice import QUIET_SECONDS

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


async def reject(send: Send, route: Route, cause: str) -> None:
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


def noting_rejections(send: Send, note: Callable[[int, str], None]) -> Send:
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


_PING = b'event: ping\ndata: {"type": "ping"}\n\n'
_COMMENT = b": ping\n\n"
_IN_PROGRESS = b"event: response.in_progress\n"
# An event's own number is the last in it. A client's schema, which the event may echo, can have that key too.
_SEQUENCE_NUMBER = re.compile(rb'(.*"sequence_number": ?)\d+', re.DOTALL)


class Heartbeat:
    """An ASGI `send` that can repeat a harmless event. vLLM sends each event as a message of its own.

    /v1/messages has an event for this. /v1/responses says again that the response is in progress, and so numbers its
    events anew. A client resumes a background response by those numbers, so that one gets comments.
    """

    def __init__(self, send: Send, route: Route, is_resumable: bool) -> None:
        self._send = send
        self._filler = _PING if route == MESSAGES else _COMMENT
        self._numbers_events = route != MESSAGES and not is_resumable
        self._next_number = 0
        self._is_open = False
        self._last_sent_at = 0.0

    async def __call__(self, message: Message) -> None:
        self._is_open = bool(message.get("more_body"))
        self._last_sent_at = time.monotonic()
        event = message.get("body", b"")
        if self._numbers_events and event.startswith(b"event: "):
            if event.startswith(_IN_PROGRESS):
                self._filler = event
            message = {**message, "body": self._numbered(event)}
        await self._send(message)

    async def beat(self) -> None:
        """Call it as the model writes, so that a request which only waits for the engine shows no life."""
        if self._is_open and time.monotonic() - self._last_sent_at > QUIET_SECONDS:
            await self({"type": BODY, "body": self._filler, "more_body": True})

    def _numbered(self, event: bytes) -> bytes:
        found = _SEQUENCE_NUMBER.match(event)
        if found is None:
            return event
        self._next_number += 1
        return b"%b%d%b" % (found[1], self._next_number - 1, event[found.end() :])
