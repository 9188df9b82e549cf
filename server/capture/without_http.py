"""Capture a chat request that has no HTTP body, as one of `vllm run-batch` has not."""

import json
from collections.abc import Iterator
from typing import Any

from hermes_xml.protocol.routes import CHAT
from hermes_xml.server.capture.recorder import Recorder, capture_store


def recorder_for(request: Any) -> Recorder | None:
    """Ask before the request is given its grammar."""
    store = capture_store()
    if store is None or not hasattr(request, "messages"):
        return None
    for message in request.messages:  # Pydantic leaves a list as an iterator, which can be read once.
        message.update({key: list(value) for key, value in message.items() if isinstance(value, Iterator)})
    fields = request.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"messages"})
    return Recorder(store, CHAT, json.dumps({**fields, "messages": request.messages}, default=str).encode())
