"""All the checks of one request, and of a chat template on it."""

from collections.abc import Iterator

from hermes_xml.cli.check.finding import CheckFinding
from hermes_xml.cli.check.history import check_history
from hermes_xml.cli.check.tools import check_tools
from hermes_xml.cli.inputs.requests import Request
from hermes_xml.grammar import Level, ToolError, read_tools


def check_request(request: Request, level: Level | None) -> Iterator[CheckFinding]:
    yield from _check_capture(request)
    if request.refusal:
        yield CheckFinding("error", "request_refused", "request", f"the server answers 400: {request.refusal}")
        return
    for name in request.view.left_out:
        yield CheckFinding("note", "provider_tool", name, "only a provider can run this tool, so it is left out")
    toolset = None
    if request.tools:
        try:
            toolset = read_tools(request.tools)
            yield from check_tools(request.tools, toolset, request.turn(level))
        except ToolError as error:
            yield CheckFinding("error", "tools_refused", "tools", f"the server answers 400: {error}")
    else:
        yield CheckFinding("error", "no_tools", "request", "it offers no function tools, so nothing can be a call")
    yield from check_history(request.messages, toolset)


def _check_capture(request: Request) -> Iterator[CheckFinding]:
    if request.capture and (refusal := request.capture.refusal):
        message = f"the server answered {refusal.status}: {refusal.message}"
        yield CheckFinding("error", "captured_refusal", "capture", message)
    if failures := request.captured_failures:
        message = f"the reply had {', '.join(failures)}; `hermes-xml parse` on this file shows where"
        yield CheckFinding("note", "captured_failure", "capture", message)
