"""Keep a stream from going silent while the parser holds a call, on the routes that drop empty deltas."""

import re
import time

from hermes_xml.protocol.routes import MESSAGES, Route
from hermes_xml.server.api.asgi import BODY, Message, Send
from hermes_xml.server.reply.choice import QUIET_SECONDS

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
