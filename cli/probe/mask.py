"""Is the mask on?

A good model writes valid calls unaided and a weak one writes none, so valid calls prove nothing about the mask. What
only a mask can cause is a value that the model has never seen. The probe's tool allows one random code, and
`truncate_prompt_tokens` cuts the tool list off the prompt, so the code reaches the grammar and not the model. The
conversation shows another code and asks for it again: with no mask, that is the one that comes back.

The level `form` overrides no value, so it looks like `off` until the tool is `strict`, which only `off` ignores.
"""

import secrets
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from hermes_xml.cli.chat_shapes import chat_tool
from hermes_xml.cli.client.completion import Completion, arguments_of
from hermes_xml.cli.client.faults import exchange_fault
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.markup import find_call_markup
from hermes_xml.cli.probe.examples import few_shot_conversation

MaskState = Literal["on", "off", "leaky", "unknown"]

_TOOL = "stamp"
_SHOWN_CODE = "blue"


@dataclass(frozen=True)
class MaskFinding:
    state: MaskState
    evidence: str
    form_only: bool = False
    """The server's level is `form`, so a value that does not fit is passed on."""


def find_mask(server: Server, base: Json, passes: int, plugin: bool) -> MaskFinding:
    """Whether a request with plain tools and `tool_choice="auto"` is masked."""
    plain = _try_each_choice(server, base, passes, plugin, strict=False)
    if not plugin or plain.state in ("on", "leaky"):
        return plain
    strict = _try_each_choice(server, base, passes, plugin, strict=True)
    if strict.state != "on":
        return strict
    if plain.state == "unknown":
        return MaskFinding("on", f"with a strict tool, {strict.evidence}")
    evidence = f"at the level form, which leaves values to the model; with a strict tool, {strict.evidence}"
    return MaskFinding("on", evidence, form_only=True)


def _try_each_choice(server: Server, base: Json, passes: int, plugin: bool, strict: bool) -> MaskFinding:
    auto = _try_hidden_code(server, {**base, "tool_choice": "auto"}, passes, strict)
    if auto.state != "unknown":
        return auto
    required = _try_hidden_code(server, {**base, "tool_choice": "required"}, passes, strict)
    if required.state == "unknown":
        return auto
    evidence = f'{auto.evidence}; with tool_choice="required", {required.evidence}'
    # Our parser masks both choices or neither. Others mask a required call and leave `auto` free.
    return MaskFinding(required.state if plugin or required.state == "off" else "unknown", evidence)


def _try_hidden_code(server: Server, base: Json, passes: int, strict: bool) -> MaskFinding:
    shown = {"code": _SHOWN_CODE}
    body = {**base, "messages": few_shot_conversation(_TOOL, [shown, shown], shown)}
    without_tools = {key: value for key, value in body.items() if key != "tool_choice"}
    length = server.chat({**without_tools, "max_tokens": 1}).prompt_tokens
    if length:
        body["truncate_prompt_tokens"] = length
    calls: Counter[str] = Counter()
    doubt = "the model made no call"
    for _ in range(passes):
        code = secrets.token_hex(6)
        reply = server.chat({**body, "tools": [_stamp_tool(code, strict)]})
        if fault := exchange_fault(reply):
            doubt = fault.detail
        elif not _holds(reply, code):
            if _holds(reply, _SHOWN_CODE) or _has_whole_stamp(reply):
                calls["free"] += 1
        elif length and reply.prompt_tokens and reply.prompt_tokens <= length:
            calls["forced"] += 1
        else:
            doubt = "the server ignores truncate_prompt_tokens, so the model may have read the code that it wrote"
    return _weigh(calls["forced"], calls["free"], doubt)


def _stamp_tool(code: str, strict: bool) -> Json:
    schema = {"type": "object", "properties": {"code": {"type": "string", "enum": [code]}}, "required": ["code"]}
    return chat_tool({"name": _TOOL, "strict": True} if strict else {"name": _TOOL}, schema)


def _holds(reply: Completion, code: str) -> bool:
    """Whether a call has this code, even a call that the server's parser left as text."""
    stamps = [call.arguments for call in reply.calls.values() if call.name == _TOOL]
    if find_call_markup(reply.content, None):
        stamps.append(reply.content)
    return any(code in stamp for stamp in stamps)


def _has_whole_stamp(reply: Completion) -> bool:
    stamps = [call for call in reply.calls.values() if call.name == _TOOL]
    return reply.finish_reason != "length" and any(arguments_of(call) is not None for call in stamps)


def _weigh(forced: int, free: int, doubt: str) -> MaskFinding:
    calls = forced + free
    if forced and free:
        return MaskFinding("leaky", f"{free} of {calls} calls got past the schema, and the rest were held to it")
    if forced:
        return MaskFinding("on", f"{forced} of {calls} calls held a random code that only the grammar knew")
    if free:
        return MaskFinding("off", f"{free} of {calls} calls held a value that the schema forbids")
    return MaskFinding("unknown", doubt)
