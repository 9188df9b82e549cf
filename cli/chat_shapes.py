"""A tool, a call and a tool choice, as the Chat Completions API writes them."""

from typing import Any

from hermes_xml.cli.json_types import Json

INSTRUCTION_ROLES = ("system", "developer")


def chat_tool(function: Json, schema: Json | None) -> Json:
    fields = {key: function[key] for key in ("name", "description", "strict") if key in function}
    return {"type": "function", "function": fields if schema is None else {**fields, "parameters": schema}}


def chat_call(call_id: Any, name: Any, arguments: Any) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_name(tool: Json) -> str:
    return str(tool["function"]["name"])


def named_tool(tool_choice: Any) -> str | None:
    """The tool that a `tool_choice` names, if it names one."""
    function = tool_choice.get("function") if isinstance(tool_choice, dict) else None
    return str(function["name"]) if isinstance(function, dict) and "name" in function else None
