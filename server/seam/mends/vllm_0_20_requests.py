"""Mends to a request's JSON that only vLLM 0.20 needs."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, get_args

from hermes_xml.server.hook import Function, Hook, hook
from hermes_xml.server.intake.body import Mended, Original
from hermes_xml.server.intake.conversation import as_note
from hermes_xml.server.intake.offer import Names
from hermes_xml.server.intake.routes import CHAT, MESSAGES, RESPONSES, Json, Route, objects_in, text_of
from hermes_xml.server.intake.tools import as_function, flat_name, members
from hermes_xml.server.places import find, protocol


def _body_mend(route: Route, needed: Callable[[], bool], loss: str) -> Callable[[Callable[[Mended], Mended]], Hook]:
    """Make a hook of a function that goes on from the mends which every version gets."""

    def as_hook(mend: Callable[[Mended], Mended]) -> Hook:
        @hook("hermes_xml.server.intake.body_hook:mend_for_vllm", needed=needed, loss=loss)
        def after_common_mends(common: Function) -> Function:
            @wraps(common)
            def mend_for_vllm(body_route: Route, *args: Any) -> Mended:
                mended: Mended = common(body_route, *args)
                return mend(mended) if body_route == route else mended

            return mend_for_vllm

        return after_common_mends

    return as_hook


def _drops_reasoning_content() -> bool:
    message = {"role": "assistant", "content": "", "reasoning_content": "Hm."}
    return "reasoning" not in protocol("ChatCompletionRequest")(messages=[message]).messages[0]


def _lacks_system_role() -> bool:
    message = find("vllm.entrypoints.anthropic.protocol:AnthropicMessage")
    return message is not None and "system" not in get_args(message.model_fields["role"].annotation)


def _requires_item_ids() -> bool:
    return find("vllm.entrypoints.openai.responses.protocol:ResponsesRequest.input_item_parsing") is None


def _lacks_namespaces() -> bool:
    return find("vllm.tool_parsers.utils:flat_namespace_tool_name") is None


@_body_mend(CHAT, _drops_reasoning_content, "earlier reasoning is missing from the prompt")
def _rename_reasoning(mended: Mended) -> Mended:
    """Most agents send their reasoning back as `reasoning_content`, which 0.20 drops."""

    def renamed(message: Json) -> Json:
        dropped = message.get("reasoning") is None and message.get("reasoning_content") is not None
        return {**message, "reasoning": message["reasoning_content"]} if dropped else message

    return replace(mended, body={**mended.body, "messages": [renamed(each) for each in mended.body["messages"]]})


@_body_mend(MESSAGES, _lacks_system_role, "Claude Code gets a 400")
def _restate_system_messages(mended: Mended) -> Mended:
    """0.20's /v1/messages knows only the roles of user and assistant."""
    messages: list[Json] = []
    awaits_reply = False
    for message in mended.body["messages"]:
        if message["role"] == "system":
            message = as_note(text_of(message["content"]), among_results=awaits_reply)
        else:
            kinds = [block.get("type") for block in objects_in(message["content"])]
            awaits_reply = "tool_use" in kinds or set(kinds) == {"tool_result"}
        messages.append(message)
    return replace(mended, body={**mended.body, "messages": messages})


@_body_mend(RESPONSES, _requires_item_ids, "a history with no item ids gets a 400")
def _complete_items(mended: Mended) -> Mended:
    """Clients send the model's items back without fields that 0.20 requires and does not use."""

    def completed(item: Json) -> Json:
        if item.get("type") == "reasoning":
            return {"id": "rs_0", **item}
        parts = objects_in(item.get("content"))
        if item.get("role") != "assistant" or [part.get("type") for part in parts] != ["output_text"]:
            return item
        content = [{"annotations": [], **parts[0]}]
        return {"type": "message", "id": "msg_0", "status": "completed", **item, "content": content}

    if not isinstance(mended.body["input"], list):
        return mended
    items = [completed(item) for item in mended.body["input"] if not _is_bare_reasoning(item)]
    return replace(mended, body={**mended.body, "input": items})


def _is_bare_reasoning(item: Json) -> bool:
    """LangChain sends reasoning back without its text, and 0.20 then takes the item for a message with no role."""
    return item.get("type") == "reasoning" and "content" not in item and not item.get("summary")


@_body_mend(RESPONSES, _lacks_namespaces, "the tools in a namespace cannot be called")
def _flatten_namespaces(mended: Mended) -> Mended:
    """0.20 shows a namespace to the model as one tool, and calls none of its members."""
    body = dict(mended.body)
    if isinstance(body["input"], list):
        body["input"] = [_with_flat_name(item) for item in body["input"]]
    declared = list(members(body.get("tools") or ()))
    inside = [member for member in declared if member.namespace]
    if not inside:
        return replace(mended, body=body)
    body["tools"] = [as_function(member) for member in declared]
    if isinstance(choice := body.get("tool_choice"), dict):
        body["tool_choice"] = _flat_choice(choice, Names(declared))
    originals = {member.name: Original(member.own_name, member.namespace, custom=False) for member in inside}
    return replace(mended, body=body, originals={**originals, **mended.originals})


def _with_flat_name(item: Json) -> Json:
    if item.get("type") != "function_call" or not item.get("namespace"):
        return item
    return {**item, "name": flat_name(item["namespace"], item["name"]), "namespace": None}


def _flat_choice(choice: Json, names: Names) -> Json:
    if choice["type"] == "allowed_tools":
        allowed = sorted(names.allowed(choice["tools"]))
        return {**choice, "tools": [{"type": "function", "name": name} for name in allowed]}
    return {**choice, "name": names.chosen(choice)} if choice["type"] == "function" else choice
