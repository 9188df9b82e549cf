"""The incidents in a capture."""

from functools import partial

from hermes_xml.cli.inputs.files import read_json
from hermes_xml.cli.report.incident import REFUSED_REQUEST, Incident, cause_of_cut, local_time
from hermes_xml.protocol.capture import UNFINISHED, read_capture
from hermes_xml.protocol.log_lines import reason_of


def incidents_in_capture(path: str) -> list[Incident]:
    """Raises CommandError or CaptureError."""
    captures = [read_capture(document.value) for document in read_json(path)]
    incidents = []
    for capture in captures:
        incident = partial(Incident, time=local_time(capture.time), place=path)
        if refusal := capture.refusal:
            incidents.append(incident(cause=REFUSED_REQUEST, detail=f"{refusal.status}: {reason_of(refusal.message)}"))
        if (turn := capture.turn) is None:
            continue
        for problem in turn.problems:  # The format promises only a problem's code.
            tool, key, expected = (str(problem.get(field) or "") for field in ("tool", "key", "expected"))
            of_problem = partial(incident, cause=problem["code"], level=turn.level, tool=tool or None, key=key or None)
            incidents.append(of_problem(detail=expected and f"expected {expected}"))
        if turn.finish_reason in UNFINISHED and all(problem["code"] != "cut_call" for problem in turn.problems):
            detail = f"finish_reason={turn.finish_reason}"
            incidents.append(incident(cause=cause_of_cut(turn.finish_reason), level=turn.level, detail=detail))
    return incidents
