"""A request's conversation: errors that point at a malformed entry, and the messages that the checks read."""

from dataclasses import dataclass

from hermes_xml.cli.inputs.files import Node
from hermes_xml.cli.json_types import Json
from hermes_xml.protocol.routes import objects_in, text_of

CONVERSATION_KEYS = ("messages", "input")


@dataclass(frozen=True)
class ChatMessage:
    where: str
    """Its place in the request as written, such as `input[3]`."""
    body: Json

    @property
    def role(self) -> str:
        return str(self.body.get("role"))

    @property
    def text(self) -> str:
        return text_of(self.body.get("content"))

    @property
    def calls(self) -> list[Json]:
        """The well-formed ones. The capture of a refused request may hold others."""
        return list(filter(_is_call, objects_in(self.body.get("tool_calls"))))


def require_conversation(request: Node) -> None:
    key = request.first_key(CONVERSATION_KEYS)
    if key is None:
        return
    listed = request.child(key)
    if key == "input" and isinstance(listed.value, str):
        return
    if not isinstance(listed.value, list):
        raise listed.error(f"`{key}` must be a list")
    for entry in listed.items():
        if not isinstance(entry.value, dict):
            raise entry.error(f"each entry of `{key}` must be an object")
        if key == "messages":
            _require_message(entry)


def _require_message(message: Node) -> None:
    if not isinstance(message.value.get("role"), str):
        raise message.error("a message needs a `role`")
    calls = message.value.get("tool_calls") or []
    if not isinstance(calls, list) or not all(map(_is_call, calls)):
        raise message.child("tool_calls").error("`tool_calls` must be a list of objects, each with a `function` object")


def _is_call(call: object) -> bool:
    return isinstance(call, dict) and isinstance(call.get("function"), dict)
