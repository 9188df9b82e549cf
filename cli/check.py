"""`hermes-xml check`: offline checks of tools, histories and chat templates."""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.findings import SEVERITIES, CheckFinding, Severity, check_history, check_tools
from hermes_xml.cli.inputs.files import refuse_shared_stdin
from hermes_xml.cli.inputs.requests import Request, read_requests
from hermes_xml.cli.inputs.templates import NamedTemplate, read_template
from hermes_xml.cli.terminal import Style, count, paint, print_json, printable
from hermes_xml.grammar import Level, ToolError, read_tools
from hermes_xml.protocol.chat_template import RenderError, template_faults
from hermes_xml.protocol.rewrites.table import Rewrite
from hermes_xml.protocol.routes import RequestError
from hermes_xml.protocol.view import QWEN_TEMPLATES, View, conversation_of

_STYLES: dict[Severity, Style] = {"error": "red", "warning": "yellow", "note": "dim"}


def run(arguments: argparse.Namespace) -> int:
    if arguments.file is None and arguments.template is None:
        raise CommandError("give a FILE of tools or a request, or --template, or both")
    refuse_shared_stdin(arguments.file, arguments.template)
    requests = [] if arguments.file is None else read_requests(arguments.file)
    readable = [request for request in requests if not request.refusal]
    template = None if arguments.template is None else read_template(arguments.template)
    findings = _findings(requests, template, arguments.level)
    rewrites = [
        {"name": rewrite.name, "where": request.place if len(requests) > 1 else "request", "reason": rewrite.reason}
        for request in readable
        for rewrite in _rewrites_of(request.view, template)
    ]
    checked = {
        "tool": sum(len(request.tools) for request in readable),
        "message": sum(len(request.messages) for request in readable),
        "template": int(template is not None),
    }
    ok = all(finding.severity != "error" for finding in findings)
    if arguments.json:
        totals = {f"{noun}s": number for noun, number in checked.items()}
        print_json({"ok": ok, "checked": totals, "findings": list(map(asdict, findings)), "rewrites": rewrites})
    else:
        _print_report(rewrites, findings, checked)
    return 0 if ok else 1


def _findings(requests: list[Request], template: NamedTemplate | None, level: Level | None) -> list[CheckFinding]:
    """Each once, the worst first."""
    findings: list[CheckFinding] = []
    for request in requests:
        prefix = f"{request.place}: " if len(requests) > 1 else ""
        findings += (replace(finding, where=prefix + finding.where) for finding in _check_request(request, level))
    if template:
        views: list[View | None] = [request.view for request in requests if not request.refusal]
        findings += (finding for view in views or [None] for finding in _check_template(template, view))
    return sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity))


def _check_request(request: Request, level: Level | None) -> Iterator[CheckFinding]:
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


def _check_template(named: NamedTemplate, view: View | None) -> Iterator[CheckFinding]:
    faults = list(template_faults(named.template, view.template_options if view else {}))
    yield from (CheckFinding("error", fault.code, named.name, fault.message) for fault in faults)
    fails_on_any_request = any(fault.code == "template_fails" for fault in faults)
    if view and view.messages and not fails_on_any_request:
        try:
            named.prompt_for(view)
        except RenderError as error:
            yield CheckFinding("error", "template_fails", named.name, f"it fails on this request: {error}")


def _rewrites_of(view: View, named: NamedTemplate | None) -> tuple[Rewrite, ...]:
    """With no template, those that one of Qwen's would need."""
    with suppress(RequestError):  # a malformed message, which the check of a template reports
        return view.rewrites + conversation_of(view, named.template.unsupported if named else QWEN_TEMPLATES).applied
    return view.rewrites


def _print_report(rewrites: list[dict[str, str]], findings: list[CheckFinding], checked: dict[str, int]) -> None:
    for rewrite in rewrites:
        line = printable(f"{rewrite['where']}: {rewrite['reason']}", keep="")
        print(paint(f"rewrite[{rewrite['name']}]", "dim"), line)
    for finding in findings:
        line = printable(f"{finding.where}: {finding.message}", keep="")
        print(paint(f"{finding.severity}[{finding.code}]", _STYLES[finding.severity]), line)
    what = ", ".join(count(number, noun) for noun, number in checked.items() if number)
    found = Counter(finding.severity for finding in findings)
    totals = [count(found[severity], severity) for severity in SEVERITIES]
    print(paint(f"Checked {what or 'the request'}: {', '.join(totals)}.", "bold"))
