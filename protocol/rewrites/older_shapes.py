"""Shapes of call that vLLM does not read: those from before `tools`, a past custom call, and another route's."""

from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import arguments_in, as_parts, expand_entries, json_text, map_entries, map_parts
from hermes_xml.protocol.routes import MESSAGES, Json, objects_in, without
from hermes_xml.protocol.tools import INPUT_KEY


def has_only_functions(body: Json) -> bool:
    """Such a client reads `function_call` in the reply, and not `tool_calls`."""
    return bool(body.get("functions")) and not body.get("tools")


def with_functions_as_tools(body: Json, _: Target) -> Json:
    if not body.get("functions"):
        return body
    tools = [*(body.get("tools") or ()), *({"type": "function", "function": each} for each in body["functions"])]
    restated = without(body, "functions", "function_call")
    if has_only_functions(body):
        choice = body.get("function_call") or "auto"
        restated["tool_choice"] = {"type": "function", "function": choice} if isinstance(choice, dict) else choice
        restated["parallel_tool_calls"] = False
    return {**restated, "tools": tools}


def with_past_calls_restated(body: Json, target: Target) -> Json:
    if target.route == MESSAGES:
        return map_entries(body, _with_calls_as_blocks)
    body = expand_entries(body, _without_blocks)
    return map_entries(body, lambda message: map_parts(_restated(message), _as_function_call, "tool_calls"))


def _with_calls_as_blocks(message: Json) -> Json:
    if not message.get("tool_calls"):
        return message
    ids = [block.get("id") for block in _blocks(message, "tool_use")]
    uses = [_as_block(call) for call in message["tool_calls"] if call.get("id") not in ids]
    return {**message, "tool_calls": None, "content": [*as_parts(message.get("content")), *uses]}


def _as_block(call: Json) -> Json:
    function = call["function"]
    return {"type": "tool_use", "id": call.get("id"), "name": function["name"], "input": function.get("arguments")}


def _without_blocks(message: Json) -> list[Json]:
    """Some clients send the calls and results of /v1/messages to chat, and some send a call in both shapes."""
    uses, results = _blocks(message, "tool_use"), _blocks(message, "tool_result")
    if message.get("role") == "tool" or not (uses or results):
        return [message]
    moved = set(map(id, uses + results))
    content = [part for part in message["content"] if id(part) not in moved]
    calls = message.get("tool_calls") or []
    ids = [call.get("id") for call in calls]
    calls = [*calls, *(_as_call(use) for use in uses if use.get("id") not in ids)]
    rest = {**message, "content": content or ""} | ({"tool_calls": calls} if calls else {})
    answers = [{**result, "role": "tool", "tool_call_id": result.get("tool_use_id") or ""} for result in results]
    if calls:
        return [rest, *answers]
    return [*answers, rest] if content else answers


def _as_call(block: Json) -> Json:
    return {"id": block.get("id"), "function": {"name": block["name"], "arguments": block.get("input")}}


def _blocks(message: Json, kind: str) -> list[Json]:
    return [block for block in objects_in(message.get("content")) if block.get("type") == kind]


def _restated(message: Json) -> Json:
    """These have no ids, so their order pairs them. LangChain sends one call in both shapes."""
    if message.get("role") == "function":
        return {"tool_call_id": "", **message, "role": "tool"}
    function, calls = message.get("function_call"), message.get("tool_calls") or []
    if not function:
        return message
    is_copy = any(_meaning(call.get("function", {})) == _meaning(function) for call in calls)
    if is_copy or not function.get("name"):
        return {**message, "function_call": None}
    return {**message, "function_call": None, "tool_calls": [*calls, {"function": function}]}


def _meaning(function: Json) -> tuple[object, Json]:
    return function.get("name"), arguments_in(function.get("arguments")) or {}


def _as_function_call(call: Json) -> Json:
    if call.get("type") != "custom":
        return call
    arguments = json_text({INPUT_KEY: call["custom"].get("input") or ""})
    return {"id": call.get("id"), "function": {"name": call["custom"]["name"], "arguments": arguments}}
