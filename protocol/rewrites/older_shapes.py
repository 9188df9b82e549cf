"""Chat's shapes of call that vLLM does not read: those from before `tools`, and a past custom call."""

from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import json_text, map_entries, map_parts
from hermes_xml.protocol.routes import Json
from hermes_xml.protocol.tools import INPUT_KEY


def has_only_functions(body: Json) -> bool:
    """Such a client reads `function_call` in the reply, and not `tool_calls`."""
    return bool(body.get("functions")) and not body.get("tools")


def with_functions_as_tools(body: Json, _: Target) -> Json:
    if not body.get("functions"):
        return body
    tools = [*(body.get("tools") or ()), *({"type": "function", "function": each} for each in body["functions"])]
    restated = {key: value for key, value in body.items() if key not in ("functions", "function_call")}
    if has_only_functions(body):
        choice = body.get("function_call") or "auto"
        restated["tool_choice"] = {"type": "function", "function": choice} if isinstance(choice, dict) else choice
        restated["parallel_tool_calls"] = False
    return {**restated, "tools": tools}


def with_past_calls_as_tool_calls(body: Json, _: Target) -> Json:
    return map_entries(body, lambda message: map_parts(_restated(message), _as_function_call, "tool_calls"))


def _restated(message: Json) -> Json:
    """These have no ids, so their order pairs them. LangChain sends one call in both shapes."""
    if message.get("role") == "function":
        return {"tool_call_id": "", **message, "role": "tool"}
    function, calls = message.get("function_call"), message.get("tool_calls") or []
    if not function or any(call.get("function", {}).get("name") == function["name"] for call in calls):
        return message
    return {**message, "function_call": None, "tool_calls": [*calls, {"function": function}]}


def _as_function_call(call: Json) -> Json:
    if call.get("type") != "custom":
        return call
    arguments = json_text({INPUT_KEY: call["custom"].get("input") or ""})
    return {"id": call.get("id"), "function": {"name": call["custom"]["name"], "arguments": arguments}}
