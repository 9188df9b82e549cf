"""The prompt of a request, with no vLLM and no tokenizer."""

import json
from dataclasses import replace
from typing import Any

from hermes_xml.cli.inputs.view import View
from hermes_xml.protocol.chat_template import ChatTemplate
from hermes_xml.protocol.rewrites.table import Conversation, rewrite_conversation
from hermes_xml.protocol.rewrites.target import EFFORTS, ControlTokens, Target, Unsupported
from hermes_xml.protocol.routes import Json, RequestError, objects_in, text_of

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
