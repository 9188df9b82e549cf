"""Whether the served chat template asks for this format, going by the prompts that vLLM's /tokenize renders."""

import json
from dataclasses import dataclass
from typing import Literal

from hermes_xml.cli.client.apis import MALFORMED
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.json_types import Json
from hermes_xml.protocol.chat_template import SAMPLE_HISTORY, SAMPLE_QUESTION, SAMPLE_TOOL, history_fault, prompt_fault

TEMPLATE_FIX = "Serve the base model's own template: give vLLM --tokenizer BASE_MODEL, or --chat-template FILE."


@dataclass(frozen=True)
class TemplateFinding:
    state: Literal["xml", "faulty", "unknown"]
    evidence: str
    code: str | None = None
    """As `check --template` names the fault."""


def inspect_template(server: Server, model: str) -> TemplateFinding:
    prompt = _render(server, model, [SAMPLE_QUESTION])
    if prompt is None:
        return TemplateFinding("unknown", "/tokenize or /detokenize did not answer; try `hermes-xml check --template`")
    history = _render(server, model, [_with_encoded_arguments(message) for message in SAMPLE_HISTORY])
    if fault := prompt_fault(prompt) or (history and history_fault(history)):
        return TemplateFinding("faulty", fault.message, fault.code)
    return TemplateFinding("xml", "the prompt lists the tools and asks for this format")


def _render(server: Server, model: str, messages: list[Json]) -> str | None:
    page = server.page("/tokenize", {"model": model, "messages": messages, "tools": [SAMPLE_TOOL]})
    try:
        return server.text_of(model, json.loads(page or "")["tokens"])
    except MALFORMED:
        return None


def _with_encoded_arguments(message: Json) -> Json:
    """A template takes a call's arguments as an object, and the API as JSON text."""
    calls = [
        {**call, "function": {**call["function"], "arguments": json.dumps(call["function"]["arguments"])}}
        for call in message.get("tool_calls", ())
    ]
    return {**message, "tool_calls": calls} if calls else message
