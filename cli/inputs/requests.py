"""Tool lists, whole requests and captures, each read with the server's own code. An error points at the faulty entry.

Tools come in the shapes that people have them, and are restated for Chat Completions.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import Node, read_json
from hermes_xml.cli.json_types import Json, chat_tool
from hermes_xml.grammar import Level, ToolError, Toolset, Turn, read_tools
from hermes_xml.grammar.schema.toolset import schema_object
from hermes_xml.protocol.capture import Capture, CaptureError, Generation, is_capture, read_capture
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.routes import (
    CHAT,
    MESSAGES,
    RESPONSES,
    RequestError,
    Route,
    objects_in,
    route_of,
    without,
)
from hermes_xml.protocol.view import ChatMessage, View, view_request

# A JSON-RPC reply and a line of an OpenAI batch file.
_ENVELOPE_KEYS = ("result", "body")

_SHAPES = "a list of tools, one tool, a request with `tools`, a capture, or an MCP tools/list reply"
_TOOL_LIST_KEYS = ("tools", "functions")

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", type(None): "null"}

_CONVERSATION_KEYS = ("messages", "input")


@dataclass(frozen=True)
class Request:
    """A request for any route. A bare list of tools is a chat request that has nothing else."""

    place: str
    route: Route
    body: Json
    """As it would be sent."""
    capture: Capture | None = None

    @property
    def captured_turn(self) -> Generation | None:
        return self.capture.turn if self.capture else None

    @property
    def captured_failures(self) -> list[str]:
        """The cause codes that the server reported for the turn, each once."""
        problems = self.captured_turn.problems if self.captured_turn else []
        return list(dict.fromkeys(problem["code"] for problem in problems if not problem.get("repaired")))

    @cached_property
    def refusal(self) -> str | None:
        """Why the server answers 400 as soon as it has read the request. Without one, `view` does not raise."""
        try:
            named: object = view_request(self.body, self.route).tool_choice.named
            self._options()
        except ValueError as error:
            return str(error)
        return None if isinstance(named, str | None) else "the name in `tool_choice` must be a string"

    @cached_property
    def view(self) -> View:
        if self.refusal:
            raise CommandError(f"{self.place}: the server answers 400: {self.refusal}")
        return view_request(self.body, self.route)

    @property
    def tools(self) -> list[Json]:
        """Those that the model may call. Under `tool_choice="none"`, all that are declared."""
        return self.view.tool_choice.tools or self.view.declared

    @property
    def messages(self) -> list[ChatMessage]:
        return self.view.messages

    def toolset(self) -> Toolset:
        try:
            return read_tools(self.tools)
        except ToolError as error:
            raise CommandError(f"{self.place}: {error}") from error

    def turn(self, level: Level | None = None) -> Turn:
        """The turn that the request asks for, at `level` if one is given. A capture knows the server's settings."""
        turn = self._options().turn(self.view.tool_choice, parallel=self.view.parallel)
        if captured := self.captured_turn:
            turn = replace(turn, level=captured.level, max_calls=captured.max_calls, reasoning=captured.reasoning)
        return replace(turn, level=level or turn.level)

    def _options(self) -> Options:
        return Options().for_request(self.body.get("vllm_xargs"))


def read_requests(path: str) -> list[Request]:
    """Each request in a file. Tools that stand outside any request, as in JSON Lines, make one toolset."""
    documents = read_json(path)
    requests, loose_tools = [], []
    for document in documents:
        for node in document.items() if isinstance(document.value, list) else [document]:
            node = _unwrap(node)
            if is_capture(node.value):
                requests.append(captured_request(node))
            elif node.first_key(_CONVERSATION_KEYS) and not _has_schema(node):
                requests.append(_read_request(node))
            else:
                loose_tools += [tool for entry in _tool_entries(node) for tool in _read_tool(entry)]
    if loose_tools:
        requests.append(Request(documents[0].place, CHAT, {"tools": loose_tools}))
    if not requests:
        raise documents[0].error(f"there are no function tools here; expected {_SHAPES}")
    return requests


def read_request(path: str) -> Request:
    first, *others = read_requests(path)
    if others:
        raise CommandError(f"{others[0].place}: a second request begins here; this command takes one")
    return first


def captured_request(node: Node) -> Request:
    try:
        capture = read_capture(node.value)
    except CaptureError as error:
        raise node.error(str(error)) from error
    if capture.request is None:
        said = f"; the server said: {capture.refusal.message}" if capture.refusal else ""
        raise node.error(f"this capture holds no request, because the client did not send a JSON object{said}")
    if capture.refusal is None:
        _require_conversation(node.child("request"))
    return Request(node.place, capture.route, capture.request, capture)


def _unwrap(node: Node) -> Node:
    key = node.first_key(_ENVELOPE_KEYS)
    if key and node.child(key).first_key(_TOOL_LIST_KEYS + _CONVERSATION_KEYS):
        return node.child(key)
    return node


def _tool_entries(node: Node) -> list[Node]:
    if node.first_key(_TOOL_LIST_KEYS) and node.value.get("type") != "namespace":
        return _listed_tools(node)
    if not node.first_key(("jsonrpc",)):
        return [node]
    if "error" in node.value:
        raise node.error(f"the MCP server answered with an error: {node.value['error']}")
    return []  # A log of an MCP session also holds the handshake.


def _read_request(node: Node) -> Request:
    route, body = route_of(node.value), node.value
    entries = [(entry, _read_tool(entry)) for entry in _listed_tools(node)]
    _require_conversation(node)
    if route == CHAT and entries:
        # People put tools of any shape beside chat messages, and older clients send them as `functions`.
        tools = [read[0] if _is_function(entry) else entry.value for entry, read in entries]
        body = without(body, *_TOOL_LIST_KEYS) | {"tools": tools}
    return Request(node.place, route, body)


def _listed_tools(owner: Node) -> list[Node]:
    key = owner.first_key(_TOOL_LIST_KEYS)
    if key is None:
        return []
    listed = owner.child(key)
    if not isinstance(listed.value, list):
        raise listed.error(f"`{key}` must be a list, not {_kind(listed.value)}")
    return listed.items()


def _has_schema(node: Node) -> bool:
    return node.first_key(("function", *_SCHEMA_KEYS)) is not None


def _is_function(node: Node) -> bool:
    """False for a namespace, a custom tool that takes text, and a tool that a provider runs, such as `web_search`."""
    is_typed = node.value.get("type") not in (None, "function")
    return not is_typed or (_has_schema(node) and node.value["type"] != "tool_search")


def _read_tool(node: Node) -> list[Json]:
    """The tools that an entry lets the model call, under the names that the server gives them."""
    if not isinstance(node.value, dict):
        raise node.error(f"expected {_SHAPES}; found {_kind(node.value)}")
    if node.value.get("type") == "object" and "name" not in node.value:
        raise node.error('this is a bare JSON Schema; make it a tool: {"name": ..., "parameters": SCHEMA}')
    if _is_function(node):
        return [_read_function(node)]
    for member in _listed_tools(node):
        _read_tool(member)  # Only for its errors, which name a line.
    try:
        return view_request({"tools": [node.value]}, MESSAGES if _is_dated(node) else RESPONSES).declared
    except RequestError as error:
        raise node.error(str(error)) from error


def _is_dated(node: Node) -> bool:
    """As Anthropic's types are, such as `bash_20250124`."""
    return str(node.value["type"])[-8:].isdigit()


def _read_function(node: Node) -> Json:
    is_nested = "function" in node.value
    function = node.child("function") if is_nested else node
    if not isinstance(function.value, dict):
        raise function.error(f"`function` must be an object, not {_kind(function.value)}")
    if "name" not in function.value:
        keys = ", ".join(list(function.value)[:6]) or "none"
        raise function.error(f"a tool needs a `name`, and this object has none (its keys: {keys}); expected {_SHAPES}")
    if not isinstance(function.value["name"], str):
        raise function.child("name").error(f"a tool's name must be a string, not {_kind(function.value['name'])}")
    schema_key = function.first_key(_SCHEMA_KEYS)
    schema = function.value[schema_key] if schema_key else None
    if schema_key and schema_object(schema) is None:
        raise function.child(schema_key).error(f"`{schema_key}` must be a JSON Schema object, not {_kind(schema)}")
    is_for_chat = is_nested and schema_key in (None, "parameters")
    return node.value if is_for_chat else chat_tool(function.value, schema)


def _kind(value: Any) -> str:
    return _KINDS.get(type(value), "a number")


def _require_conversation(request: Node) -> None:
    key = request.first_key(_CONVERSATION_KEYS)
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
    if calls != [call for call in objects_in(calls) if isinstance(call.get("function"), dict)]:
        raise message.child("tool_calls").error("`tool_calls` must be a list of objects, each with a `function` object")
