"""Is the mask on, and does the served chat template ask for this format?

A good model writes valid calls unaided and a weak one writes none, so valid calls prove nothing about the mask. What
only a mask can cause is a word that the model has never seen. The probe's tool holds one random code, and
`truncate_prompt_tokens` cuts the tool list off the prompt, so the code reaches the grammar and not the model. The
conversation shows another call and asks for it again: with no mask, that is the one that comes back.

Our default level forces no value, but each level forces the name in a named `tool_choice`, and our parser masks every
choice or none. So with our parser the code is in the tool's name. With another it is the tool's only valid value.
"""

import json
import secrets
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from hermes_xml.cli.client.completion import MALFORMED, Completion, arguments_of
from hermes_xml.cli.client.faults import exchange_fault, find_call_markup
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.json_types import Json, chat_tool
from hermes_xml.protocol.chat_template import SAMPLE_HISTORY, SAMPLE_QUESTION, SAMPLE_TOOL, history_fault, prompt_fault
from hermes_xml.protocol.tools import chat_call

MaskState = Literal["on", "off", "leaky", "unknown"]

_TOOL = "stamp"
_SHOWN_CODE = "blue"

TEMPLATE_FIX = "Serve the base model's own template: give vLLM --tokenizer BASE_MODEL, or --chat-template FILE."


@dataclass(frozen=True)
class MaskFinding:
    state: MaskState
    evidence: str


def find_mask(server: Server, base: Json, passes: int, plugin: bool) -> MaskFinding:
    """Whether a request with plain tools and `tool_choice="auto"` is masked."""
    if plugin:
        return _try_hidden_code(server, base, passes, _in_name)
    auto = _try_hidden_code(server, base, passes, partial(_in_value, "auto"))
    if auto.state != "unknown":
        return auto
    # Other parsers may mask a required call and leave `auto` free, so only a lack of a mask tells here.
    required = _try_hidden_code(server, base, passes, partial(_in_value, "required"))
    if required.state == "unknown":
        return auto
    evidence = f'{auto.evidence}; with tool_choice="required", {required.evidence}'
    return MaskFinding("off" if required.state == "off" else "unknown", evidence)


def _try_hidden_code(server: Server, base: Json, passes: int, hide: Callable[[str], Json]) -> MaskFinding:
    shown = {"code": _SHOWN_CODE}
    body = {**base, "messages": few_shot_conversation(_TOOL, [shown, shown], shown)}
    length = server.chat({**body, "max_tokens": 1}).prompt_tokens
    if length:
        body["truncate_prompt_tokens"] = length
    calls: Counter[str] = Counter()
    doubt = "the model made no call"
    for _ in range(passes):
        code = secrets.token_hex(6)
        reply = server.chat({**body, **hide(code)})
        if fault := exchange_fault(reply):
            doubt = fault.detail
        elif not _holds(reply, code):
            must_call = hide is _in_name and reply.finish_reason == "stop"
            if must_call or _holds(reply, _SHOWN_CODE) or _has_whole_stamp(reply):
                calls["free"] += 1
        elif length and reply.prompt_tokens and reply.prompt_tokens <= length:
            calls["forced"] += 1
        else:
            doubt = "the server ignores truncate_prompt_tokens, so the model may have read the code that it wrote"
    return _weigh(calls["forced"], calls["free"], doubt)


def _in_name(code: str) -> Json:
    function = {"name": f"{_TOOL}_{code}"}
    schema = {"type": "object", "properties": {"code": {"type": "string"}}}
    return {"tools": [chat_tool(function, schema)], "tool_choice": {"type": "function", "function": function}}


def _in_value(tool_choice: str, code: str) -> Json:
    schema = {"type": "object", "properties": {"code": {"type": "string", "enum": [code]}}, "required": ["code"]}
    return {"tools": [chat_tool({"name": _TOOL}, schema)], "tool_choice": tool_choice}


def _holds(reply: Completion, code: str) -> bool:
    """Whether a call has this code, even one that the server refused or left as text."""
    stamps = [call.name + call.arguments for call in reply.calls.values()]
    if find_call_markup(reply.content, None):
        stamps.append(reply.content)
    return any(code in stamp for stamp in stamps)


def _has_whole_stamp(reply: Completion) -> bool:
    stamps = [call for call in reply.calls.values() if call.name == _TOOL]
    return reply.finish_reason != "length" and any(arguments_of(call) is not None for call in stamps)


def _weigh(forced: int, free: int, doubt: str) -> MaskFinding:
    calls = forced + free
    if forced and free:
        return MaskFinding("leaky", f"{free} of {calls} replies got past the grammar, and the rest were held to it")
    if forced:
        return MaskFinding("on", f"{forced} of {calls} calls held a random code that only the grammar knew")
    if free:
        return MaskFinding("off", f"{free} of {calls} replies were ones that the grammar forbids")
    return MaskFinding("unknown", doubt)


def few_shot_conversation(tool: str, examples: list[Json], wanted: Json) -> list[Json]:
    """Earlier calls show the format, so that even a model that was not trained on it will call."""
    messages: list[Json] = [{"role": "system", "content": "Call the tool."}]
    for number, arguments in enumerate(examples):
        call_id = f"call{number:05}"
        messages += [
            _ask(tool, arguments),
            {"role": "assistant", "content": "", "tool_calls": [chat_call(call_id, tool, json.dumps(arguments))]},
            {"role": "tool", "tool_call_id": call_id, "content": "Done."},
        ]
    return [*messages, _ask(tool, wanted)]


def _ask(tool: str, arguments: Json) -> Json:
    values = ", ".join(f"{key} {value}" for key, value in arguments.items())
    return {"role": "user", "content": f"Call {tool} once with {values}."}


@dataclass(frozen=True)
class TemplateFinding:
    state: Literal["xml", "faulty", "unknown"]
    evidence: str
    code: str | None = None
    """As `check --template` names the fault."""


def inspect_template(server: Server, model: str) -> TemplateFinding:
    """By the prompts that vLLM's /tokenize renders."""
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
