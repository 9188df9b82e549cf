"""The arguments of `hermes-xml parse`, and which parser they ask for."""

import argparse
import sys

from hermes_xml.cli.arguments import Subparsers
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import STDIN, refuse_shared_stdin

_EPILOG = """\
examples:
  hermes-xml parse capture.json
  hermes-xml parse output.txt --tools tools.json
  hermes-xml parse --strict < output.txt

exit code: 0 nothing failed (repairs are fine), 1 something failed, 2 the input cannot be read"""

_NO_TOOLS = "give --tools FILE, or a capture: the tools decide how each value is read"


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "parse",
        help="show the calls in a model's raw output, or in a capture",
        description="Read a raw output as the server does, and point at each repair and failure.",
        epilog=_EPILOG,
    )
    parser.add_argument("file", nargs="?", default=STDIN, metavar="FILE", help="an output or a capture; default: -")
    parser.add_argument("--tools", metavar="FILE", help="the tools, or the whole request; a capture has its own")
    parser.add_argument("--strict", action="store_true", help="use the Lark reference parser, which repairs nothing")
    parser.add_argument("--cut", action="store_true", help="the output was ended by max_tokens")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from hermes_xml.cli.inputs.outputs import read_output
    from hermes_xml.cli.inputs.requests import read_request
    from hermes_xml.cli.parse.strict import show_strictly
    from hermes_xml.cli.parse.tolerant import show_refusal, show_reply

    refuse_shared_stdin(arguments.file, arguments.tools)
    waits_for_typing = arguments.file == STDIN and sys.stdin.isatty()
    if waits_for_typing and arguments.tools is None and not arguments.strict:
        raise CommandError(_NO_TOOLS)
    output = read_output(arguments.file)
    if output.capture and output.capture.refusal:
        return show_refusal(output.capture.route, output.capture.refusal, arguments.json)
    if arguments.strict:
        return show_strictly(output.file, arguments.json)
    request = output.request if arguments.tools is None else read_request(arguments.tools)
    if request is None:
        raise CommandError(_NO_TOOLS)
    return show_reply(output, request.toolset(), arguments.cut, arguments.json)
