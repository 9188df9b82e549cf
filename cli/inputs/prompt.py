"""The prompt of a request, with no vLLM and no tokenizer."""

import json
from dataclasses import replace
from typing import Any

from hermes_xml.cli.inputs.view import View
from hermes_xml.protocol.chat_template import ChatTemplate
from hermes_xml.protocol.conversation import as_system_message, is_instruction, rewrite_conversation
from hermes_xml.protocol.routes import MESSAGES, Json, objects_in, text_of


def render_view(template: ChatTemplate, view: View) -> str:
    """The prompt of a request, as the newest vLLM and our rewrites make it. Parts other than text are left out."""
    messages = [message.body for message in view.messages]
    has_developer = any(message.get("role") == "developer" for message in messages)
    if has_developer and not template.names_developer:
        messages = _instructions_first(messages, "\n\n")
    elif view.route == MESSAGES and ("system", "late") in template.unsupported.instructions:
        messages = _instructions_first(messages, "")
    messages = rewrite_conversation(messages, replace(template.unsupported, tool_references=True))
    return template.render([_as_vllm_passes(message) for message in messages], view.tools, view.template_options)


def _instructions_first(messages: list[Json], separator: str) -> list[Json]:
    instructions = list(filter(is_instruction, messages))
    others = [message for message in messages if not is_instruction(message)]
    return [as_system_message(instructions, separator), *others] if instructions else others


def _as_vllm_passes(message: Json) -> Json:
    """The content as text, the reasoning under both its names, and the arguments of calls decoded."""
    body = {**message, "content": text_of(message.get("content"))}
    if reasoning := message.get("reasoning") or message.get("reasoning_content"):
        body |= {"reasoning": reasoning, "reasoning_content": reasoning}
    if calls := objects_in(body.pop("tool_calls", None)):
        body["tool_calls"] = [{**call, "function": _decoded(call.get("function"))} for call in calls]
    return body


def _decoded(function: Any) -> Any:
    if not isinstance(function, dict) or not isinstance(function.get("arguments"), str):
        return function
    return {**function, "arguments": json.loads(function["arguments"])}
