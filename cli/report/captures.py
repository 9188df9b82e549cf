"""The incidents in a capture."""

from collections.abc import Iterator
from functools import partial

from hermes_xml.cli.inputs.files import read_json
from hermes_xml.cli.report.incident import CUT_TURN, REFUSED_REQUEST, Incident, cause_of_cut, local_time, once_for_a_cut
from hermes_xml.protocol.capture import UNFINISHED, Capture, read_capture
from hermes_xml.protocol.log_lines import reason_of


def incidents_in_capture(path: str) -> list[Incident]:
    """Raises CommandError or CaptureError."""
    captures = [read_capture(document.value) for document in read_json(path)]
    return [incident for capture in captures for incident in once_for_a_cut(list(_incidents(capture, path)))]


def _incidents(capture: Capture, path: str) -> Iterator[Incident]:
    incident = partial(Incident, time=local_time(capture.time), place=path)
    if refusal := capture.refusal:
        yield incident(cause=REFUSED_REQUEST, detail=f"{refusal.status}: {reason_of(refusal.message)}")
    if (turn := capture.turn) is None:
        return
    incident = partial(incident, level=turn.level, refuse_steered=turn.refuse_steered)
    for problem in turn.problems:  # The format promises only a problem's code.
        tool, key, expected = (str(problem.get(field) or "") for field in ("tool", "key", "expected"))
        detail = expected and f"expected {expected}"
        yield incident(cause=problem["code"], tool=tool or None, key=key or None, detail=detail)
    cause = cause_of_cut(turn.finish_reason)
    is_told = cause == CUT_TURN and any(problem["code"] == "cut_call" for problem in turn.problems)
    if turn.finish_reason in UNFINISHED and not is_told:
        yield incident(cause=cause, detail=f"finish_reason={turn.finish_reason}")
