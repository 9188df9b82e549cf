"""Is the mask on, and do calls come back right, time after time?

A good model writes valid calls unaided and a weak one writes none, so valid calls prove nothing about the mask. What
only a mask can cause is a value that the model has never seen. The probe's tool allows one random code, and
`truncate_prompt_tokens` cuts the tool list off the prompt, so the code reaches the grammar and not the model. The
conversation shows another code and asks for it again: with no mask, that is the one that comes back.
"""

import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from hermes_xml.cli.chat_shapes import chat_call, chat_tool
from hermes_xml.cli.client.completion import Completion, arguments_of
from hermes_xml.cli.client.faults import Fault, exchange_fault, find_fault
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.launch import PARSER_FLAGS
from hermes_xml.cli.markup import find_call_markup
from hermes_xml.cli.terminal import one_line

MaskState = Literal["on", "off", "leaky", "unknown"]

_SYSTEM = {"role": "system", "content": "Call the tool."}
_SHOWN_CODE = "blue"

_BOOKING_TOOL = chat_tool(
    {"name": "book_ferry", "description": "Book seats on a ferry."},
    {
        "type": "object",
        "properties": {
            "harbour": {"type": "string"},
            "seats": {"type": "integer"},
            "deck": {"type": "string", "enum": ["upper", "lower"]},
            "hours": {"type": "array", "items": {"type": "integer"}},
            "ticket": {"type": "string"},
        },
        "required": ["harbour", "seats"],
    },
)
# The keys run against the schema's order, which some grammars fix. `007` must stay a string.
_BOOKING_KEYS = ("ticket", "hours", "deck", "seats", "harbour")
*_EARLIER_BOOKINGS, BOOKING = (
    dict(zip(_BOOKING_KEYS, values, strict=True))
    for values in (
        ("052", [9, 11], "lower", 2, "Dover"),
        ("031", [7, 15], "upper", 6, "Bergen"),
        ("007", [8, 14], "upper", 3, "Naples"),
    )
)


@dataclass(frozen=True)
class MaskFinding:
    state: MaskState
    evidence: str


@dataclass(frozen=True)
class Verdict:
    healthy: bool | None
    """None if the probe cannot tell."""
    summary: str
    fix: str = ""


def has_plugin(server: Server, base: Json) -> bool:
    """Only our parser refuses a level that does not exist."""
    body = {**base, "messages": [{"role": "user", "content": "Hello."}], "tools": [_BOOKING_TOOL], "max_tokens": 1}
    reply = server.chat({**body, "vllm_xargs": {"hermes_xml_constrain": "probe"}})
    return reply.status == 400 and "hermes_xml_constrain" in reply.error.lower() and "schema" in reply.error


def find_mask(server: Server, base: Json, passes: int, plugin: bool) -> MaskFinding:
    """Whether a request with plain tools and `tool_choice="auto"` is masked."""
    auto = _try_hidden_code(server, {**base, "tool_choice": "auto"}, passes)
    if auto.state != "unknown":
        return auto
    required = _try_hidden_code(server, {**base, "tool_choice": "required"}, passes)
    if required.state == "unknown":
        return auto
    evidence = f'{auto.evidence}; with tool_choice="required", {required.evidence}'
    # Our parser masks both choices or neither. Others mask a required call and leave `auto` free.
    return MaskFinding(required.state if plugin or required.state == "off" else "unknown", evidence)


def repeat_calls(server: Server, base: Json, passes: int, stream: bool) -> Iterator[Fault | None]:
    """Ask for one known call `passes` times, and yield what was wrong each time."""
    messages = _conversation("book_ferry", _EARLIER_BOOKINGS, BOOKING)
    body = {**base, "messages": messages, "tools": [_BOOKING_TOOL], "stream": stream}
    for _ in range(passes):
        reply = server.chat(body)
        yield find_fault(body, reply) or _other_values(reply)


def judge(plugin: bool, mask: MaskFinding, faults: list[Fault]) -> Verdict:
    kinds = {fault.kind for fault in faults}
    if "broken" in kinds:
        return Verdict(False, "Not fixed: replies break off on their way here.", "Probe vLLM's own port.")
    if not plugin and (mask.state in ("off", "leaky") or kinds - {"prose", "other_values"}):
        summary = "Not fixed: calls fail." if faults else "Not fixed: only the model's own care keeps calls valid."
        return Verdict(False, summary, f"Install hermes-xml beside vLLM, and start it with {' '.join(PARSER_FLAGS)}.")
    if mask.state in ("off", "leaky"):
        fix = "Unset HERMES_XML_CONSTRAIN on the server, and read its start-up log for a warning from hermes_xml."
        return Verdict(False, f"Not fixed: the mask is {mask.state}.", fix)
    if kinds - {"prose", "other_values"}:
        return Verdict(False, "Not fixed: calls fail.", "The server's log gives the cause of each.")
    if faults:
        return Verdict(
            None,
            f"The mask is {mask.state} and no call is malformed, but the model did not make the call asked for.",
            "Expect that of a small model. With a capable one, run `hermes-xml check --template` on its folder.",
        )
    if mask.state == "unknown":
        return Verdict(None, "The calls are right, but the probe cannot tell whether a mask is behind that.")
    return Verdict(True, "Healthy: the mask is on and every call was right.")


def _other_values(reply: Completion) -> Fault | None:
    calls = [arguments_of(call) for call in reply.calls.values()]
    if calls == [BOOKING]:
        return None
    return Fault("other_values", f"valid, but not what was asked for: {one_line(json.dumps(calls), 160)}")


def _try_hidden_code(server: Server, base: Json, passes: int) -> MaskFinding:
    shown = {"code": _SHOWN_CODE}
    body = {**base, "messages": _conversation("stamp", [shown, shown], shown)}
    without_tools = {key: value for key, value in body.items() if key != "tool_choice"}
    length = server.chat({**without_tools, "max_tokens": 1}).prompt_tokens
    if length:
        body["truncate_prompt_tokens"] = length
    forced = free = 0
    doubt = "the model made no call"
    for _ in range(passes):
        code = secrets.token_hex(6)
        schema = {"type": "object", "properties": {"code": {"type": "string", "enum": [code]}}, "required": ["code"]}
        reply = server.chat({**body, "tools": [chat_tool({"name": "stamp"}, schema)]})
        stamps = [call.arguments for call in reply.calls.values() if call.name == "stamp"]
        if find_call_markup(reply.content, None):
            stamps.append(reply.content)
        if fault := exchange_fault(reply):
            doubt = fault.detail
        elif not any(code in stamp for stamp in stamps):
            free += any(_SHOWN_CODE in stamp for stamp in stamps) or _is_whole_stamp(reply)
        elif length and reply.prompt_tokens and reply.prompt_tokens <= length:
            forced += 1
        else:
            doubt = "the server ignores truncate_prompt_tokens, so the model may have read the code that it wrote"
    return _weigh(forced, free, doubt)


def _is_whole_stamp(reply: Completion) -> bool:
    return reply.finish_reason != "length" and any(
        call.name == "stamp" and arguments_of(call) is not None for call in reply.calls.values()
    )


def _weigh(forced: int, free: int, doubt: str) -> MaskFinding:
    calls = forced + free
    if forced and free:
        return MaskFinding("leaky", f"{free} of {calls} calls got past the schema, and the rest were held to it")
    if forced:
        return MaskFinding("on", f"{forced} of {calls} calls held a random code that only the grammar knew")
    if free:
        return MaskFinding("off", f"{free} of {calls} calls held a value that the schema forbids")
    return MaskFinding("unknown", doubt)


def _conversation(tool: str, examples: list[Json], wanted: Json) -> list[Json]:
    """Earlier calls show the format, so that even a model that was not trained on it will call."""
    messages: list[Json] = [_SYSTEM]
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
