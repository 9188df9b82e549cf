"""In the API server: send a request's signatures to the engine with it."""

import asyncio
from typing import Any

from prometheus_client import Counter

from hermes_xml.server.drafts.faults import log_fault
from hermes_xml.server.drafts.signatures import encode_signatures
from hermes_xml.server.extra_args import instruct
from hermes_xml.server.request.plan import Plan

_sent: Counter | None = None
"""Only a server that corrects drafts has this metric, which is how `hermes-xml bench` can tell."""


def turn_on() -> None:
    global _sent
    _sent = _sent or Counter("hermes_xml_drafted_requests", "Requests whose drafts were corrected from their tools.")


def is_on() -> bool:
    return _sent is not None


async def prepare_signatures(plan: Plan) -> None:
    """A large new toolset would stall other streams, so a thread fills the cache."""
    if is_on():
        await asyncio.to_thread(_signatures_for, plan)


def send_signatures(params: Any, plan: Plan) -> None:
    if _sent is not None and (signatures := _signatures_for(plan)):
        instruct(params, signatures=signatures)
        _sent.inc()


def _signatures_for(plan: Plan) -> str | None:
    if plan.toolset is None or not plan.options.drafts:
        return None
    try:
        return encode_signatures(plan.toolset, plan.turn)
    except Exception:
        log_fault("encode a request's signatures")
        return None
