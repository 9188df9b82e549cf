"""Capture a chat request that has no HTTP body, as one of `vllm run-batch` has not."""

import json
from typing import Any

from hermes_xml.protocol.routes import CHAT
from hermes_xml.server.capture.recorder import Recorder, capture_store
from hermes_xml.server.request.messages import materialize


def recorder_for(request: Any) -> Recorder | None:
    """Ask before the request is given its grammar."""
    store = capture_store()
    if store is None or not hasattr(request, "messages"):
        return None
    materialize(request.messages)
    fields = request.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"messages"})
    return Recorder(store, CHAT, json.dumps({**fields, "messages": request.messages}, default=str).encode())
