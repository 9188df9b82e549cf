"""One turn whose reasoning the mask closed, so that an owner can see how the model goes on from there.

A small thinking budget closes the reasoning as a loop or a near limit does. No reply reports that, since a budget is
the client's own wish. So the same request is first sent with no budget, to see that the model would reason for longer.
"""

from dataclasses import dataclass, field
from typing import Literal

from hermes_xml.cli.client.completion import Completion, ReceivedCall
from hermes_xml.cli.client.faults import exchange_fault, find_fault, override_fault
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.probe.health import booking_request
from hermes_xml.logits.watch import CLOSING_SENTENCE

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
    body = {**base, **booking_request(), "temperature": 0, "chat_template_kwargs": {"enable_thinking": True}}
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
        return "the model does not reason, or the server has no reasoning parser"
    if control.finish_reason != "length" or control.content.strip() or control.calls:
        return f"the model ends its reasoning by itself within {_CONTROL_TOKENS} tokens"
    return None
