"""The arguments of `hermes-xml report`."""

import argparse

from hermes_xml.cli.arguments import Subparsers, positive
from hermes_xml.cli.terminal import print_json

_EPILOG = """\
examples:
  hermes-xml report ~/captures
  hermes-xml report ~/captures vllm.log vllm.log.1.gz
  docker logs --timestamps CONTAINER 2>&1 | hermes-xml report -

exit code: 0 the report was made, whatever it lists, 2 a path does not exist"""


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "report",
        help="sum up a server's captures and logs, worst first",
        description="Group what went wrong by tool, key and cause, each with its trend, an example and a remedy.",
        epilog=_EPILOG,
    )
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a capture, a log, a folder of them, or - for a log")
    parser.add_argument("--top", type=positive, default=10, help="how many groups to show (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print every group, as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from hermes_xml.cli.report.display import print_report
    from hermes_xml.cli.report.sources import Sources
    from hermes_xml.cli.report.summary import summarise

    sources = Sources(arguments.paths)
    summary = summarise(sources.records())
    report = {"captures": sources.captures, "logs": sources.logs, "skipped": sources.skipped}
    report |= {"unread_lines": sources.unread_lines, **summary}
    if arguments.json:
        print_json(report)
    else:
        print_report(report, arguments.top)
    return 0
