"""`hermes-xml check`: find what will break tool calls, with no server."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from hermes_xml.cli.arguments import MASKED_LEVELS, Subparsers
from hermes_xml.cli.check.finding import SEVERITIES, CheckFinding, Severity
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.terminal import Style, count, paint, print_json, printable

if TYPE_CHECKING:
    from hermes_xml.cli.inputs.requests import Request
    from hermes_xml.grammar import Level

_EPILOG = """\
examples:
  hermes-xml check tools.json
  hermes-xml check request.json --template ./my-model

exit code: 0 no errors, 1 at least one error, 2 the input cannot be read"""

_STYLES: dict[Severity, Style] = {"error": "red", "warning": "yellow", "note": "dim"}


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "check",
        help="check tools, a request or a chat template, offline",
        description="Show what the mask cannot enforce, what models often get wrong, and faults in a history.",
        epilog=_EPILOG,
    )
    parser.add_argument("file", nargs="?", metavar="FILE", help="tools or a whole request; - for standard input")
    parser.add_argument("--template", metavar="PATH", help="also check this chat template, or this model folder's")
    parser.add_argument("--level", choices=MASKED_LEVELS, help="default: the request's level, else types")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from hermes_xml.cli.inputs.files import refuse_shared_stdin
    from hermes_xml.cli.inputs.requests import read_requests

    if arguments.file is None and arguments.template is None:
        raise CommandError("give a FILE of tools or a request, or --template, or both")
    refuse_shared_stdin(arguments.file, arguments.template)
    requests = [] if arguments.file is None else read_requests(arguments.file)
    findings = []
    for request in requests:
        prefix = f"{request.place}: " if len(requests) > 1 else ""
        found = _check_request(request, arguments.level)
        findings += [CheckFinding(each.severity, each.code, prefix + each.where, each.message) for each in found]
    if arguments.template is not None:
        findings += _check_template(arguments.template, requests)
    findings = sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity))
    checked = {
        "tool": sum(len(request.tools) for request in requests),
        "message": sum(len(request.messages) for request in requests),
        "template": int(arguments.template is not None),
    }
    ok = all(finding.severity != "error" for finding in findings)
    if arguments.json:
        totals = {f"{noun}s": number for noun, number in checked.items()}
        print_json({"ok": ok, "checked": totals, "findings": [asdict(finding) for finding in findings]})
    else:
        _print_findings(findings, checked)
    return 0 if ok else 1


def _check_request(request: Request, level: Level | None) -> Iterator[CheckFinding]:
    from hermes_xml.cli.check.tools import check_tools
    from hermes_xml.grammar import ToolError, read_tools

    toolset = None
    if request.tools:
        try:
            toolset = read_tools(request.tools)
            yield from check_tools(request.tools, toolset, request.turn(level))
        except ToolError as error:
            yield CheckFinding("error", "tools_refused", "tools", f"the server answers 400: {error}")
    else:
        yield CheckFinding("error", "no_tools", "request", "it offers no function tools, so nothing can be a call")
    if request.messages:
        from hermes_xml.cli.check.history import check_history

        yield from check_history(request.messages, toolset)


def _check_template(path: str, requests: list[Request]) -> Iterator[CheckFinding]:
    from hermes_xml.cli.check.template import ChatTemplate, check_template, read_template

    template = ChatTemplate(read_template(path))
    if not requests:
        yield from check_template(template, None)
    for request in requests:
        yield from check_template(template, request)


def _print_findings(findings: list[CheckFinding], checked: dict[str, int]) -> None:
    for finding in findings:
        line = printable(f"{finding.where}: {finding.message}", keep="")
        print(paint(f"{finding.severity}[{finding.code}]", _STYLES[finding.severity]), line)
    what = ", ".join(count(number, noun) for noun, number in checked.items() if number)
    totals = [count(sum(finding.severity == severity for finding in findings), severity) for severity in SEVERITIES]
    print(paint(f"Checked {what or 'an empty request'}: {', '.join(totals)}.", "bold"))
