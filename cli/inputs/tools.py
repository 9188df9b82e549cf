"""Tools in the shapes that people have them, restated for Chat Completions. An error points at the faulty entry."""

from typing import Any

from hermes_xml.cli.chat_shapes import chat_tool
from hermes_xml.cli.inputs.files import Node
from hermes_xml.cli.json_types import Json
from hermes_xml.grammar.schema.toolset import schema_object
from hermes_xml.protocol.routes import MESSAGES, RESPONSES, RequestError
from hermes_xml.protocol.view import view_request

SHAPES = "a list of tools, one tool, a request with `tools`, a capture, or an MCP tools/list reply"
TOOL_LIST_KEYS = ("tools", "functions")

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", type(None): "null"}


def listed_tools(owner: Node) -> list[Node]:
    key = owner.first_key(TOOL_LIST_KEYS)
    if key is None:
        return []
    listed = owner.child(key)
    if not isinstance(listed.value, list):
        raise listed.error(f"`{key}` must be a list, not {_kind(listed.value)}")
    return listed.items()


def has_schema(node: Node) -> bool:
    return node.first_key(("function", *_SCHEMA_KEYS)) is not None


def is_function(node: Node) -> bool:
    """False for a namespace, a custom tool that takes text, and a tool that a provider runs, such as `web_search`."""
    is_typed = node.value.get("type") not in (None, "function")
    return not is_typed or (has_schema(node) and node.value["type"] != "tool_search")


def read_tool(node: Node) -> list[Json]:
    """The tools that an entry lets the model call, under the names that the server gives them."""
    if not isinstance(node.value, dict):
        raise node.error(f"expected {SHAPES}; found {_kind(node.value)}")
    if node.value.get("type") == "object" and "name" not in node.value:
        raise node.error('this is a bare JSON Schema; make it a tool: {"name": ..., "parameters": SCHEMA}')
    if is_function(node):
        return [_read_function(node)]
    for member in listed_tools(node):
        read_tool(member)  # Only for its errors, which name a line.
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
        raise function.error(f"a tool needs a `name`, and this object has none (its keys: {keys}); expected {SHAPES}")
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
