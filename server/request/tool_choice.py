"""Read a request's tools and `tool_choice`."""

from typing import Any

from hermes_xml.server.places import find, protocol


def read_tool_choice(request: Any) -> tuple[list[dict[str, Any]], bool, str | None]:
    """The tools that may be called, whether one must be, and which."""
    choice = request.tool_choice
    if choice == "none" or not request.tools:
        return [], False, None
    tools = _function_tools(request)
    if choice in (None, "auto", "required"):
        return tools, choice == "required", None
    if choice.type == "allowed_tools":
        allowed = [entry.get("name") for entry in choice.tools]
        return [tool for tool in tools if tool["function"]["name"] in allowed], choice.mode == "required", None
    if choice.type not in ("function", "custom"):
        raise ValueError(f"a tool_choice of type {choice.type!r} names no function tool")
    return tools, False, getattr(choice, "function", choice).name


def _function_tools(request: Any) -> list[dict[str, Any]]:
    """A request's function tools in the chat shape, under the names that the model is shown."""
    if not isinstance(request, protocol("ResponsesRequest")):
        return [{"type": "function", "function": dict(tool.function)} for tool in request.tools]
    tools = find("vllm.entrypoints.openai.responses.utils:construct_tool_dicts")(request.tools, "auto") or []
    return [tool for tool in tools if tool["function"].get("type", "function") == "function"]
