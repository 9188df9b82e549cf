"""A request of any route as the server comes to see it, and its prompt, for programs with no vLLM and no tokenizer.

The body gets the server's own rewrites. It is then restated in the chat form, as the newest vLLM does.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hermes_xml.protocol.chat_template import ChatTemplate
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.rewrites.instructions import restored, system_text
from hermes_xml.protocol.rewrites.messages import joined
from hermes_xml.protocol.rewrites.table import Conversation, Rewrite, rewrite_body, rewrite_conversation
from hermes_xml.protocol.rewrites.target import EFFORTS, ControlTokens, Target, Unsupported
from hermes_xml.protocol.rewrites.tools import loaded_tools
from hermes_xml.protocol.routes import (
    CHAT,
    MESSAGES,
    RESPONSES,
    Json,
    RequestError,
    Route,
    objects_in,
    reading_json,
    route_of,
    text_of,
)
from hermes_xml.protocol.tools import (
    ToolChoice,
    as_function,
    chat_call,
    chat_tool,
    flat_name,
    for_prompt,
    members,
    read_tool_choice,
)

_MESSAGES_CHOICES = {"auto": "auto", "any": "required", "none": "none"}

_QWEN_NAMES = "endoftext im_start im_end vision_start vision_end image_pad video_pad fim_prefix fim_middle fim_suffix"
QWEN_TOKENS = ControlTokens.of((f"<|{name}|>" for name in _QWEN_NAMES.split()), "<|object_ref_start|>")
"""With no tokenizer to ask, the commands take the commonest of Qwen's."""
QWEN_TEMPLATES = Unsupported(
    instructions=frozenset({("system", "leading"), ("system", "late")}),
    developer_role=True,
    tool_references=True,
    call_ids=True,
    quoted_think=True,
    no_question=True,
    efforts=frozenset(EFFORTS) - {"low", "medium", "xhigh"},
)
"""What one or another of Qwen's templates cannot take."""


class ChatMessage(NamedTuple):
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
        return [call for call in objects_in(self.body.get("tool_calls")) if isinstance(call.get("function"), dict)]


@dataclass(frozen=True)
class View:
    route: Route
    tools: list[Json]
    """In the chat shape, as the template is shown them."""
    declared: list[Json]
    """In the chat shape, as the mask reads them, whatever the `tool_choice`."""
    tool_choice: ToolChoice
    messages: list[ChatMessage]
    left_out: tuple[str, ...]
    parallel: bool
    template_options: Json
    escapes: bool
    """Whether text that spells a control token stays text."""
    rewrites: tuple[Rewrite, ...]
    """Those that the body got."""


def view_request(body: Json, route: Route | None = None) -> View:
    """Raises RequestError for a request that the server refuses."""
    route = route or route_of(body)
    rewritten = rewrite_body(body, Target(route=route))
    with reading_json():
        tools = _flat_tools(route, rewritten.body)
        names = {member.name for member in members(tools)}
        found = [as_function(member) for member in members(loaded_tools(rewritten.body)) if member.name not in names]
        choice = rewritten.body.get("tool_choice")
        one_at_a_time = isinstance(choice, dict) and choice.get("disable_parallel_tool_use")
        return View(
            route=route,
            tools=[for_prompt(tool) for tool in read_tool_choice(tools, "auto").tools],
            declared=read_tool_choice([*tools, *found], "auto").tools,
            tool_choice=read_tool_choice([*tools, *found], _messages_choice(choice) if route == MESSAGES else choice),
            messages=list(_READERS[route](body)),
            left_out=rewritten.left_out,
            parallel=body.get("parallel_tool_calls") is not False and not one_at_a_time,
            template_options=_template_options(rewritten.body),
            escapes=_escapes(body),
            rewrites=rewritten.applied,
        )


def _flat_tools(route: Route, body: Json) -> list[Json]:
    """The tools in the shape of the Responses API."""
    tools = list(body.get("tools") or ())
    if route == RESPONSES:
        return tools
    if route == MESSAGES:
        return [chat_tool(tool, "input_schema")["function"] for tool in tools]
    return [{**tool["function"], "type": "function"} if "function" in tool else tool for tool in tools]


def _messages_choice(choice: Any) -> Any:
    if choice is None:
        return None
    return _MESSAGES_CHOICES.get(choice["type"]) or {"type": "function", "name": choice["name"]}


def _template_options(body: Json) -> Json:
    reasoning = body.get("reasoning")
    effort = reasoning.get("effort") if isinstance(reasoning, dict) else body.get("reasoning_effort")
    effort = (body.get("output_config") or {}).get("effort") or effort
    if (body.get("thinking") or {}).get("type") == "disabled":
        effort = "none"
    implied = {"reasoning_effort": effort, "enable_thinking": effort != "none"} if effort else {}
    if body.get("continue_final_message"):
        implied["continue_final_message"] = True
    return implied | (body.get("chat_template_kwargs") or {})


def _escapes(body: Json) -> bool:
    """Whoever reads the other options reports a bad one."""
    with suppress(ValueError):
        return Options().for_request(body.get("vllm_xargs")).escape_control_tokens
    return True


def _listed(body: Json, key: str, route: Route) -> Iterator[tuple[str, Json]]:
    """Each entry is rewritten by itself, so that what it becomes keeps its place in the request as written."""
    entries = body.get(key) or []
    if entries != objects_in(entries):
        raise RequestError(f"`{key}` must be a list of objects")
    for index, entry in enumerate(entries):
        for rewritten in rewrite_body({key: [entry]}, Target(route=route)).body[key]:
            yield f"{key}[{index}]", rewritten


def _result(call_id: Any, content: Any) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def _from_chat(body: Json) -> Iterator[ChatMessage]:
    return (ChatMessage(where, message) for where, message in _listed(body, "messages", CHAT))


def _from_messages(body: Json) -> Iterator[ChatMessage]:
    if system := system_text(body.get("system")):
        yield ChatMessage("system", {"role": "system", "content": system})
    for where, message in _listed(body, "messages", MESSAGES):
        yield from (ChatMessage(where, restored(each)) for each in _from_blocks(message["role"], message["content"]))


def _from_blocks(role: str, content: Any) -> Iterator[Json]:
    if role == "system":  # its text was carried off, and the rest changes the tools
        return
    if isinstance(content, str):
        yield {"role": role, "content": content}
        return
    message: Json = {"role": role}
    for block in content:
        match block["type"]:
            case "tool_result":
                yield _result(block.get("tool_use_id"), _result_parts(block.get("content")))
            case "tool_use":
                call = chat_call(block.get("id"), block.get("name"), json.dumps(block.get("input")))
                message.setdefault("tool_calls", []).append(call)
            case "thinking":
                message["reasoning"] = message.get("reasoning", "") + block["thinking"]
            case "text" | "image":
                message.setdefault("content", []).append(block)
    if role != "user" or "content" in message:
        yield message


def _result_parts(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    return [{**part, "name": part["tool_name"]} if "tool_name" in part else part for part in content]


def _from_responses(body: Json) -> Iterator[ChatMessage]:
    if body.get("instructions"):
        yield ChatMessage("instructions", {"role": "system", "content": body["instructions"]})
    if isinstance(body.get("input"), str):
        yield ChatMessage("input", {"role": "user", "content": body["input"]})
        return
    messages: list[ChatMessage] = []
    for where, item in _listed(body, "input", RESPONSES):
        message = _from_item(item)
        if messages and (both := joined(messages[-1].body, message)):
            messages[-1] = ChatMessage(messages[-1].where, both)
        else:
            messages.append(ChatMessage(where, message))
    yield from messages


def _from_item(item: Json) -> Json:
    match item.get("type"):
        case "function_call":
            name = flat_name(item.get("namespace"), item["name"])
            return {"role": "assistant", "tool_calls": [chat_call(item.get("call_id"), name, item.get("arguments"))]}
        case "tool_search_call":
            call = chat_call(item.get("call_id"), "tool_search", json.dumps(item.get("arguments")))
            return {"role": "assistant", "tool_calls": [call]}
        case "function_call_output":
            return _result(item.get("call_id"), item.get("output"))
        case "tool_search_output":
            schemas = [json.dumps(as_function(member), ensure_ascii=False) for member in members(item["tools"])]
            return _result(item.get("call_id"), "\n".join(schemas))
        case "reasoning":
            return {"role": "assistant", "reasoning": text_of(item.get("content") or item.get("summary"))}
    return {"role": item["role"], "content": item.get("content")}


_READERS = {CHAT: _from_chat, RESPONSES: _from_responses, MESSAGES: _from_messages}


def conversation_of(view: View, unsupported: Unsupported) -> Conversation:
    """What a template gets for a request, as the newest vLLM and our rewrites make it."""
    messages = [message.body for message in view.messages]
    target = Target(route=view.route, unsupported=unsupported, control_tokens=QWEN_TOKENS if view.escapes else None)
    return rewrite_conversation(Conversation(messages, view.tools, view.template_options), target)


def render_escaped(template: ChatTemplate, view: View) -> str:
    """The prompt as a tokenizer gets it, with the separators of `QWEN_TOKENS`. Parts other than text are left out."""
    chat = conversation_of(view, replace(template.unsupported, tool_references=True))
    return template.render([_as_vllm_passes(message) for message in chat.messages], chat.tools or [], chat.options)


def render_view(template: ChatTemplate, view: View) -> str:
    """The prompt as the model reads it."""
    prompt = render_escaped(template, view)
    return prompt.replace(QWEN_TOKENS.separator, "") if view.escapes else prompt


def _as_vllm_passes(message: Json) -> Json:
    """The content as text, the reasoning under both its names, and the arguments of calls decoded."""
    if not isinstance(message.get("content"), str | list | dict | None):
        raise RequestError("a message's content must be a string or a list of parts")
    body = {**message, "content": text_of(message.get("content"))}
    if message.get("reasoning") is not None:
        body["reasoning_content"] = message["reasoning"]
    if calls := objects_in(body.pop("tool_calls", None)):
        body["tool_calls"] = [{**call, "function": _decoded(call.get("function"))} for call in calls]
    return body


def _decoded(function: Any) -> Any:
    if not isinstance(function, dict) or not isinstance(function.get("arguments"), str):
        return function
    return {**function, "arguments": json.loads(function["arguments"])}
