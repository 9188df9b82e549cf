"""Show the model a refused call as it wrote it, and why it was not run. The client knows neither."""

from hermes_xml.protocol.refused_call import read_returned
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.routes import Json, json_object, objects_in, text_of


def with_refused_calls_explained(chat: Json, _: Target) -> Json:
    """The notice takes the place of the client's own error. Some clients use an id again in each turn."""
    messages = []
    notices: dict[str, str | None] = {}
    for message in chat["messages"]:
        if calls := objects_in(message.get("tool_calls")):
            returned = [(call, read_returned(call)) for call in calls]
            notices |= {str(call.get("id")): refused and refused.notice for call, refused in returned}
            if any(refused for _, refused in returned):
                written = [{**call, "function": refused.function} if refused else call for call, refused in returned]
                message = {**message, "tool_calls": written}
        elif message.get("role") == "tool" and (notice := notices.get(str(message.get("tool_call_id")))):
            message = message if _is_handoff(message) else {**message, "content": notice}
        messages.append(message)
    return {**chat, "messages": messages}


def _is_handoff(result: Json) -> bool:
    """The OpenAI Agents SDK reads no arguments of a plain handoff, so it makes one that was refused."""
    return (json_object(text_of(result.get("content")).encode(errors="replace")) or {}).keys() == {"assistant"}
