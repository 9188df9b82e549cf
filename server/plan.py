"""All that the plugin knows about one request.

vLLM hands a request to several objects that share nothing else, so the plan rides on the request. The engine's
client sees only sampling parameters; they carry a ticket, which no API client can guess, to the same plan.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    from hermes_xml.grammar import Toolset, Turn
    from hermes_xml.server.options import Options

TICKET = "hermes_xml_ticket"
PROBLEMS_FIELD = "hermes_xml_problems"

_PRIVATE_KEY = "hermes_xml_plan"
_by_ticket: WeakValueDictionary[str, Plan] = WeakValueDictionary()


class Step(NamedTuple):
    """What the engine output that vLLM is now handling stands for."""

    delta: Any
    finish_reason: str | None = None
    called: bool = False
    """Whether this choice has sent a call so far."""


@dataclass(eq=False, kw_only=True)
class Plan:
    toolset: Toolset | None
    """None when nothing is a call: no tools, or `tool_choice="none"`."""
    turn: Turn
    options: Options
    request_id: str
    split_reasoning: bool
    show_reasoning: bool
    streamed: bool
    send_every_step: bool
    """A step with nothing to say still sends an empty delta."""

    masked: bool = False
    step: Step | None = None
    outputs: list[Any] = field(default_factory=list)
    """The engine's last output for each finished choice."""
    problems: list[list[dict[str, Any]]] = field(default_factory=list)
    """For each of those that has been read, what the client is told."""

    def attach(self, request: Any) -> None:
        # Private attributes survive `model_copy`, and neither come from JSON nor go into it.
        request.__pydantic_private__ = {**(request.__pydantic_private__ or {}), _PRIVATE_KEY: self}
        ticket = uuid4().hex
        request.vllm_xargs = {**(request.vllm_xargs or {}), TICKET: ticket}
        _by_ticket[ticket] = self


def plan_of(request: Any) -> Plan | None:
    private = request.__pydantic_private__
    return private.get(_PRIVATE_KEY) if private else None


def plan_for_sampling(params: Any) -> Plan | None:
    ticket = (getattr(params, "extra_args", None) or {}).get(TICKET)
    return _by_ticket.get(ticket) if isinstance(ticket, str) else None
