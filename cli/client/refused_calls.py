"""The calls of a reply that the server refused, which no client runs."""

from dataclasses import replace

from hermes_xml.cli.client.completion import Completion
from hermes_xml.cli.client.faults import ReplyFault
from hermes_xml.protocol.refused_call import REFUSED_NAME


def count_refused(reply: Completion) -> int:
    return len([call for call in reply.calls.values() if call.name == REFUSED_NAME])


def naming_refusal(fault: ReplyFault | None, reply: Completion) -> ReplyFault | None:
    if fault is None or not count_refused(reply):
        return fault
    return replace(fault, detail=f"a call was refused, and cannot run: {fault.detail}")
