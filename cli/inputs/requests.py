"""Tool lists and whole requests, in the shapes that people have them."""

from dataclasses import dataclass, field, replace
from typing import Any

from hermes_xml.cli.chat_shapes import chat_tool, named_tool
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.chat import Message, chat_messages, chat_settings
from hermes_xml.cli.inputs.files import Node, read_json
from hermes_xml.cli.json_types import Json
from hermes_xml.grammar import Level, ToolError, Toolset, Turn, read_tools

_SHAPES = "a list of tools, one tool, a request with `tools`, or an MCP tools/list reply"
_TOOL_LIST_KEYS = ("tools", "functions")
_CONVERSATION_KEYS = ("messages", "input")
# A JSON-RPC reply and a line of an OpenAI batch file.
_ENVELOPE_KEYS = ("result", "body")
# Marks of a function tool, where an entry with only a `type` is one that a provider runs itself.
_FUNCTION_TYPES = (None, "function")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")


@dataclass(frozen=True)
class Request:
    """A request in the form of the Chat Completions API. A bare list of tools has no messages and no settings."""

    place: str
    tools: list[Json]
    messages: list[Message] = field(default_factory=list)
    settings: Json = field(default_factory=dict)
    converted: bool = False
    """It was written for the Responses or the Messages API."""

    @property
    def body(self) -> Json:
        return {**self.settings, "tools": self.tools, "messages": [message.body for message in self.messages]}

    def toolset(self) -> Toolset:
        try:
            return read_tools(self.tools)
        except ToolError as error:
            raise CommandError(f"{self.place}: {error}") from error

    def turn(self, level: Level | None = None) -> Turn:
        """The turn that the request asks for, at `level` if one is given."""
        choice = self.settings.get("tool_choice")
        turn = Turn(required=choice == "required", tool=named_tool(choice))
        if self.settings.get("parallel_tool_calls") is False:
            turn = replace(turn, max_calls=1)
        extras = self.settings.get("vllm_xargs")
        asked = extras.get("hermes_xml_constrain") if isinstance(extras, dict) else None
        try:
            return replace(turn, level=level or asked or turn.level)
        except ValueError as error:
            raise CommandError(f"{self.place}: vllm_xargs.hermes_xml_constrain: {error}") from error


def read_requests(path: str) -> list[Request]:
    """Each request in a file. Tools that stand outside any request, as in JSON Lines, make one toolset."""
    documents = read_json(path)
    requests, loose_tools = [], []
    for document in documents:
        for node in document.items() if isinstance(document.value, list) else [document]:
            node = _unwrap(node)
            if _first_key(node, _CONVERSATION_KEYS) and not _first_key(node, ("function", *_SCHEMA_KEYS)):
                requests.append(_read_request(node))
            elif _first_key(node, _TOOL_LIST_KEYS):
                loose_tools += _read_tool_list(node)
            elif not _is_other_rpc_message(node):
                loose_tools += _read_tool(node)
    if loose_tools:
        requests.append(Request(documents[0].place, loose_tools))
    if not requests:
        raise documents[0].error(f"there are no function tools here; expected {_SHAPES}")
    return requests


def read_request(path: str) -> Request:
    first, *others = read_requests(path)
    if others:
        raise CommandError(f"{others[0].place}: a second request begins here; this command takes one")
    return first


def _unwrap(node: Node) -> Node:
    key = _first_key(node, _ENVELOPE_KEYS)
    return node.child(key) if key and _first_key(node.child(key), _TOOL_LIST_KEYS + _CONVERSATION_KEYS) else node


def _is_other_rpc_message(node: Node) -> bool:
    """A log of an MCP session also holds the handshake."""
    if not _first_key(node, ("jsonrpc",)):
        return False
    if "error" in node.value:
        raise node.error(f"the MCP server answered with an error: {node.value['error']}")
    return True


def _read_request(node: Node) -> Request:
    settings = {key: value for key, value in node.value.items() if key not in (*_TOOL_LIST_KEYS, *_CONVERSATION_KEYS)}
    tools, messages = _read_tool_list(node), chat_messages(node)
    listed = node.value.get("tools") or []
    converted = "input" in node.value or "system" in node.value or any("input_schema" in tool for tool in listed)
    return Request(node.place, tools, messages, chat_settings(settings) if converted else settings, converted)


def _read_tool_list(owner: Node) -> list[Json]:
    key = _first_key(owner, _TOOL_LIST_KEYS)
    if key is None:
        return []
    listed = owner.child(key)
    if not isinstance(listed.value, list):
        raise listed.error(f"`{key}` must be a list, not {_kind(listed.value)}")
    return [tool for node in listed.items() for tool in _read_tool(node)]


def _read_tool(node: Node) -> list[Json]:
    """The function tools that an entry declares: one, but for a namespace or a tool that a provider runs itself."""
    if not isinstance(node.value, dict):
        raise node.error(f"expected {_SHAPES}; found {_kind(node.value)}")
    kind = node.value.get("type")
    if kind == "namespace":
        return _read_tool_list(node)
    if kind == "object" and "name" not in node.value:
        raise node.error('this is a bare JSON Schema; make it a tool: {"name": ..., "parameters": SCHEMA}')
    if kind not in _FUNCTION_TYPES and not _first_key(node, ("function", *_SCHEMA_KEYS)):
        return []
    function = node.child("function") if "function" in node.value else node
    if not isinstance(function.value, dict):
        raise function.error(f"`function` must be an object, not {_kind(function.value)}")
    if "name" not in function.value:
        keys = ", ".join(list(function.value)[:6]) or "none"
        raise function.error(f"a tool needs a `name`, and this object has none (its keys: {keys}); expected {_SHAPES}")
    if not isinstance(function.value["name"], str):
        raise function.child("name").error(f"a tool's name must be a string, not {_kind(function.value['name'])}")
    schema_key = _first_key(function, _SCHEMA_KEYS)
    schema = function.value[schema_key] if schema_key else None
    if schema_key and not isinstance(schema, dict):
        raise function.child(schema_key).error(f"`{schema_key}` must be a JSON Schema object, not {_kind(schema)}")
    return [
        node.value if function is not node and schema_key in (None, "parameters") else chat_tool(function.value, schema)
    ]


def _first_key(node: Node, keys: tuple[str, ...]) -> str | None:
    if not isinstance(node.value, dict):
        return None
    return next((key for key in keys if node.value.get(key) is not None), None)


def _kind(value: Any) -> str:
    kinds = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", type(None): "null"}
    return kinds.get(type(value), "a number")
