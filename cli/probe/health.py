"""Do calls come back right, time after time and after a forced close, and what do the probe's findings add up to?"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from hermes_xml.cli.client.completion import Completion, ReceivedCall, arguments_of
from hermes_xml.cli.client.faults import (
    FaultKind,
    ReplyFault,
    exchange_fault,
    find_fault,
    naming_refusal,
    override_fault,
)
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.json_types import Json, chat_tool
from hermes_xml.cli.launch import PARSER_FLAGS
from hermes_xml.cli.probe.inspection import TEMPLATE_FIX, MaskFinding, TemplateFinding, few_shot_conversation
from hermes_xml.cli.terminal import one_line
from hermes_xml.logits.watch import CLOSING_SENTENCE

# What a model may do on a sound server. Under our mask it may also use another name, and at `form` any key or value.
_CHOICES: set[FaultKind] = {"prose", "other_values"}
_CHOICES_UNDER_THE_MASK: set[FaultKind] = {*_CHOICES, "undeclared"}
_CHOICES_AT_FORM: set[FaultKind] = {*_CHOICES_UNDER_THE_MASK, "misfit", "misshapen"}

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
BOOKING = {"ticket": "007", "hours": [8, 14], "deck": "upper", "seats": 3, "harbour": "Naples"}
_EARLIER_BOOKINGS = [
    {"ticket": "052", "hours": [9, 11], "deck": "lower", "seats": 2, "harbour": "Dover"},
    {"ticket": "031", "hours": [7, 15], "deck": "upper", "seats": 6, "harbour": "Bergen"},
]

_BUDGET = 64
# Well past the budget, and the mask's wait for the end of a line.
_CONTROL_TOKENS = 3 * _BUDGET
_SHOWN_CHARACTERS = 240
_PUZZLE = (
    "Call book_ferry once for our party. Work it out step by step, and check each step. Three families of 4, 5 and 3 "
    "travel. Two of the adults stay behind, and each family's dog needs a seat. We leave from the southernmost of "
    "Dover, Bergen and Naples. Dogs may not go on the upper deck. We can sail at any even hour after 7 and before 13."
)


@dataclass(frozen=True)
class Health:
    healthy: bool | None
    """None if the probe cannot tell."""
    summary: str
    fix: str = ""


def _booking_request() -> Json:
    return {"messages": few_shot_conversation("book_ferry", _EARLIER_BOOKINGS, BOOKING), "tools": [_BOOKING_TOOL]}


def repeat_calls(server: Server, base: Json, passes: int, stream: bool) -> Iterator[ReplyFault | None]:
    """Ask for one known call `passes` times, and yield what was wrong each time."""
    body = {**base, **_booking_request(), "stream": stream}
    for _ in range(passes):
        reply = server.chat(body)
        yield naming_refusal(find_fault(body, reply), reply) or _other_values(reply)


def assess(level: str | None, template: TemplateFinding, mask: MaskFinding, faults: list[ReplyFault]) -> Health:
    """`level` is None for a server with another parser. An unknown one is taken for the default."""
    kinds = {fault.kind for fault in faults}
    if "broken" in kinds:
        return Health(False, "Not fixed: replies break off on their way here.", "Probe vLLM's own port.")
    if template.state == "faulty":
        return Health(False, "Not fixed: the served chat template does not ask for this format.", TEMPLATE_FIX)
    lacks_mask = mask.state in ("off", "leaky")
    if level is None and (lacks_mask or kinds - _CHOICES):
        summary = "Not fixed: calls fail." if faults else "Not fixed: only the model's own care keeps calls valid."
        return Health(False, summary, f"Install hermes-xml beside vLLM, and start it with {' '.join(PARSER_FLAGS)}.")
    if lacks_mask:
        fix = "Unset HERMES_XML_CONSTRAIN on the server, and read its start-up log for a warning from hermes_xml."
        return Health(False, f"Not fixed: the mask is {mask.state}.", fix)
    if kinds - (_CHOICES_AT_FORM if level in ("form", "unknown") else _CHOICES_UNDER_THE_MASK):
        return Health(False, "Not fixed: calls fail.", "The server's log gives the cause of each.")
    if faults:
        summary = f"The mask is {mask.state} and no call is malformed, but the model did not make the call asked for."
        return Health(None, summary, "Expect that of a small model. With a capable one, check its sampling settings.")
    if mask.state == "unknown":
        return Health(None, "The calls are right, but the probe cannot tell whether a mask is behind that.")
    return Health(True, "Healthy: the mask is on and every call was right.")


def _other_values(reply: Completion) -> ReplyFault | None:
    calls = [arguments_of(call) for call in reply.calls.values()]
    if calls == [BOOKING]:
        return None
    return ReplyFault("other_values", f"valid, but not what was asked for: {one_line(json.dumps(calls), 160)}")


@dataclass(frozen=True)
class ForcedClose:
    state: Literal["closed", "not_closed", "skipped"]
    evidence: str
    reasoning_end: str = ""
    content: str = ""
    calls: list[ReceivedCall] = field(default_factory=list)
    valid: bool | None = None
    """Whether a sound answer or call followed the close. That does not make it a right one."""
    fault: str | None = None


def force_close(server: Server, base: Json) -> ForcedClose:
    """One turn whose reasoning the mask closed, so that an owner can see how the model goes on from there.

    A small thinking budget closes the reasoning as a loop or a near limit does. No reply reports that, since a budget
    is the client's own wish. So the request is first sent with no budget, to see that the model would reason longer.
    """
    body = {**base, **_booking_request(), "temperature": 0, "chat_template_kwargs": {"enable_thinking": True}}
    body["messages"][-1] = {"role": "user", "content": _PUZZLE}
    control = server.chat({**body, "max_tokens": _CONTROL_TOKENS})
    if reason := _nothing_to_close(control):
        return ForcedClose("skipped", reason)
    reply = server.chat({**body, "thinking_token_budget": _BUDGET})
    if fault := exchange_fault(reply):
        return ForcedClose("skipped", f"the request with a thinking budget failed: {fault.detail}")
    if len(reply.reasoning.strip()) >= len(control.reasoning.strip()):
        return ForcedClose("not_closed", f"the reasoning ran past a thinking_token_budget of {_BUDGET}")
    fault = find_fault(body, reply) or override_fault(reply)
    detail = fault.detail if fault and fault.kind != "prose" else None
    return ForcedClose(
        "closed",
        f"the mask ended the reasoning at a thinking_token_budget of {_BUDGET}",
        reasoning_end=reply.reasoning.strip().removesuffix(CLOSING_SENTENCE).rstrip()[-_SHOWN_CHARACTERS:],
        content=reply.content.strip(),
        calls=list(reply.calls.values()),
        valid=detail is None,
        fault=detail,
    )


def _nothing_to_close(control: Completion) -> str | None:
    if fault := exchange_fault(control):
        return fault.detail
    if not control.reasoning.strip():
        return "the model does not reason in this turn, or the server has no reasoning parser"
    if control.finish_reason != "length" or control.content.strip() or control.calls:
        return f"the model ends its reasoning by itself within {_CONTROL_TOKENS} tokens"
    return None
