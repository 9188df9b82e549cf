"""The steps of a report."""

import argparse

from hermes_xml.cli.report.display import print_report
from hermes_xml.cli.report.sources import Sources
from hermes_xml.cli.report.summary import summarise
from hermes_xml.cli.terminal import print_json


def run(arguments: argparse.Namespace) -> int:

    sources = Sources(arguments.paths)
    summary = summarise(sources.records())
    report = {"captures": sources.captures, "logs": sources.logs, "skipped": sources.skipped}
    report |= {"unread_lines": sources.unread_lines, **summary}
    if arguments.json:
        print_json(report)
    else:
        print_report(report, arguments.top)
    return 0
