"""The incidents in a capture."""

from hermes_xml.cli.inputs.files import read_json
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.loops import ends_in_loop
from hermes_xml.cli.report.events import incidents_in
from hermes_xml.cli.report.incident import CUT_TURN, LOOP_TO_LIMIT, Incident, local_time
from hermes_xml.protocol.capture import Capture, read_capture
from hermes_xml.protocol.log_lines import REFUSAL_EVENT, TURN_EVENT, reason_of


def incidents_in_capture(path: str) -> list[Incident]:
    """Raises CommandError or CaptureError."""
    incidents: list[Incident] = []
    for capture in (read_capture(document.value) for document in read_json(path)):
        for incident in incidents_in(_as_event(capture), Incident(local_time(capture.time), path)):
            is_loop = incident.cause in (CUT_TURN, "cut_call") and capture.turn and ends_in_loop(capture.turn.output)
            incidents.append(incident._replace(cause=LOOP_TO_LIMIT) if is_loop else incident)
    return incidents


def _as_event(capture: Capture) -> Json:
    if refusal := capture.refusal:
        return {"event": REFUSAL_EVENT, "status": refusal.status, "reason": reason_of(refusal.message)}
    return {"event": TURN_EVENT, **(vars(capture.turn) if capture.turn else {})}
