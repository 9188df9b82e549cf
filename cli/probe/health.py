"""Do calls come back right, time after time, and what do the probe's findings add up to?"""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from hermes_xml.cli.chat_shapes import chat_tool
from hermes_xml.cli.client.completion import Completion, arguments_of
from hermes_xml.cli.client.faults import FaultKind, ReplyFault, find_fault
from hermes_xml.cli.client.refused_calls import naming_refusal
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.launch import PARSER_FLAGS
from hermes_xml.cli.probe.examples import few_shot_conversation
from hermes_xml.cli.probe.mask import MaskFinding
from hermes_xml.cli.probe.template import TEMPLATE_FIX, TemplateFinding
from hermes_xml.cli.terminal import one_line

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
class Health:
    healthy: bool | None
    """None if the probe cannot tell."""
    summary: str
    fix: str = ""


def booking_request() -> Json:
    return {"messages": few_shot_conversation("book_ferry", _EARLIER_BOOKINGS, BOOKING), "tools": [_BOOKING_TOOL]}


def repeat_calls(server: Server, base: Json, passes: int, stream: bool) -> Iterator[ReplyFault | None]:
    """Ask for one known call `passes` times, and yield what was wrong each time."""
    body = {**base, **booking_request(), "stream": stream}
    for _ in range(passes):
        reply = server.chat(body)
        yield naming_refusal(find_fault(body, reply), reply) or _other_values(reply)


def assess(level: str | None, template: TemplateFinding, mask: MaskFinding, faults: list[ReplyFault]) -> Health:
    """`level` is None for a server with another parser."""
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
    if kinds - (_CHOICES_AT_FORM if level == "form" else _CHOICES_UNDER_THE_MASK):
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
