"""A decoded JSON object, and a tool as the Chat Completions API writes it."""

from typing import Any

Json = dict[str, Any]


def chat_tool(function: Json, schema: Json | None) -> Json:
    fields = {key: function[key] for key in ("name", "description", "strict") if key in function}
    return {"type": "function", "function": fields if schema is None else {**fields, "parameters": schema}}


def tool_name(tool: Json) -> str:
    return str(tool["function"]["name"])
