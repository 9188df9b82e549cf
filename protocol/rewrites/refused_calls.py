"""Tell the model why a steered call was refused. Each client words its own error, and few pass our notice on."""

from hermes_xml.parsing.refused_call import REFUSED_KEY, notice_in
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import as_parts, map_parts, text_part, without_arguments
from hermes_xml.protocol.routes import Json, json_object, objects_in
from hermes_xml.protocol.tools import INPUT_KEY


def with_refused_calls_explained(chat: Json, _: Target) -> Json:
    """The client's own result stays, after the notice. Some clients use an id again in each turn."""
    if not any(_notice_in(call) for message in chat["messages"] for call in objects_in(message.get("tool_calls"))):
        return chat
    messages = []
    notices: dict[str, str | None] = {}
    for message in chat["messages"]:
        if calls := objects_in(message.get("tool_calls")):
            notices |= {str(call.get("id")): _notice_in(call) for call in calls}
            message = map_parts(message, _emptied_if_refused, "tool_calls")
        elif message.get("role") == "tool" and (notice := notices.get(str(message.get("tool_call_id")))):
            message = {**message, "content": [text_part(f"{notice}\n"), *as_parts(message.get("content"))]}
        messages.append(message)
    return {**chat, "messages": messages}


def _emptied_if_refused(call: Json) -> Json:
    return without_arguments(call) if _notice_in(call) else call


def _notice_in(call: Json) -> str | None:
    function = call.get("function")
    arguments = function.get("arguments") if isinstance(function, dict) else None
    if isinstance(arguments, str) and REFUSED_KEY in arguments:
        # A custom tool's arguments hold the notice inside their text.
        return notice_in(arguments) or notice_in((json_object(arguments.encode(errors="replace")) or {}).get(INPUT_KEY))
    return None
