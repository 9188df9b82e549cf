"""`hermes-xml check`: offline checks of tools, histories and chat templates."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace

from hermes_xml.cli.check.finding import SEVERITIES, CheckFinding, Severity
from hermes_xml.cli.check.requests import check_request
from hermes_xml.cli.check.rewrites import AppliedRewrite, rewrites_of
from hermes_xml.cli.check.template import check_template
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import refuse_shared_stdin
from hermes_xml.cli.inputs.requests import Request, read_requests
from hermes_xml.cli.inputs.templates import NamedTemplate, read_template
from hermes_xml.cli.terminal import Style, count, paint, print_json, printable
from hermes_xml.grammar import Level

_STYLES: dict[Severity, Style] = {"error": "red", "warning": "yellow", "note": "dim"}


def run(arguments: argparse.Namespace) -> int:

    if arguments.file is None and arguments.template is None:
        raise CommandError("give a FILE of tools or a request, or --template, or both")
    refuse_shared_stdin(arguments.file, arguments.template)
    requests = [] if arguments.file is None else read_requests(arguments.file)
    readable = [request for request in requests if not request.refusal]
    template = None if arguments.template is None else read_template(arguments.template)
    findings = list(_check_requests(requests, arguments.level))
    if template:
        findings += _check_template(template, readable)
    rewrites = [
        rewrite
        for request in readable
        for rewrite in rewrites_of(request, template, request.place if len(requests) > 1 else "request")
    ]
    findings = sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity))
    checked = {
        "tool": sum(len(request.tools) for request in readable),
        "message": sum(len(request.messages) for request in readable),
        "template": int(template is not None),
    }
    ok = all(finding.severity != "error" for finding in findings)
    if arguments.json:
        totals = {f"{noun}s": number for noun, number in checked.items()}
        listed = {"findings": list(map(asdict, findings)), "rewrites": [rewrite._asdict() for rewrite in rewrites]}
        print_json({"ok": ok, "checked": totals, **listed})
    else:
        _print_rewrites(rewrites)
        _print_findings(findings, checked)
    return 0 if ok else 1


def _check_requests(requests: list[Request], level: Level | None) -> Iterator[CheckFinding]:

    for request in requests:
        prefix = f"{request.place}: " if len(requests) > 1 else ""
        for finding in check_request(request, level):
            yield replace(finding, where=prefix + finding.where)


def _check_template(template: NamedTemplate, requests: list[Request]) -> Iterator[CheckFinding]:

    if not requests:
        yield from check_template(template, None)
    for request in requests:
        yield from check_template(template, request.view)


def _print_rewrites(rewrites: list[AppliedRewrite]) -> None:
    for rewrite in rewrites:
        print(paint(f"rewrite[{rewrite.name}]", "dim"), printable(f"{rewrite.where}: {rewrite.reason}", keep=""))


def _print_findings(findings: list[CheckFinding], checked: dict[str, int]) -> None:
    for finding in findings:
        line = printable(f"{finding.where}: {finding.message}", keep="")
        print(paint(f"{finding.severity}[{finding.code}]", _STYLES[finding.severity]), line)
    what = ", ".join(count(number, noun) for noun, number in checked.items() if number)
    found = Counter(finding.severity for finding in findings)
    totals = [count(found[severity], severity) for severity in SEVERITIES]
    print(paint(f"Checked {what or 'the request'}: {', '.join(totals)}.", "bold"))
