"""The arguments of `hermes-xml check`, and its report."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from hermes_xml.cli.arguments import MASKED_LEVELS, Subparsers
from hermes_xml.cli.check.finding import SEVERITIES, CheckFinding, Severity
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.terminal import Style, count, paint, print_json, printable

if TYPE_CHECKING:
    from hermes_xml.cli.check.rewrites import AppliedRewrite
    from hermes_xml.cli.inputs.requests import Request
    from hermes_xml.cli.inputs.templates import NamedTemplate
    from hermes_xml.grammar import Level

_EPILOG = """\
examples:
  hermes-xml check tools.json
  hermes-xml check request.json --template ./my-model
  hermes-xml check --template Qwen/Qwen3.6-27B

exit code: 0 no errors, 1 at least one error, 2 the input cannot be read"""

_STYLES: dict[Severity, Style] = {"error": "red", "warning": "yellow", "note": "dim"}


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "check",
        help="check tools, a request or a chat template, offline",
        description="Show what the mask cannot enforce, what models often get wrong, and faults in a history.",
        epilog=_EPILOG,
    )
    parser.add_argument("file", nargs="?", metavar="FILE", help="tools, a request or a capture; - for standard input")
    parser.add_argument("--template", metavar="PATH", help="also check a chat template: a file, a folder or a Hub id")
    parser.add_argument("--level", choices=MASKED_LEVELS, help="default: the request's level, else types")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from hermes_xml.cli.check.rewrites import rewrites_of
    from hermes_xml.cli.inputs.files import refuse_shared_stdin
    from hermes_xml.cli.inputs.requests import read_requests
    from hermes_xml.cli.inputs.templates import read_template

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
    from hermes_xml.cli.check.requests import check_request

    for request in requests:
        prefix = f"{request.place}: " if len(requests) > 1 else ""
        for finding in check_request(request, level):
            yield replace(finding, where=prefix + finding.where)


def _check_template(template: NamedTemplate, requests: list[Request]) -> Iterator[CheckFinding]:
    from hermes_xml.cli.check.template import check_template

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
