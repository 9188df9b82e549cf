"""Which parser reads an output."""

import argparse
import sys

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import STDIN, refuse_shared_stdin
from hermes_xml.cli.inputs.outputs import read_output
from hermes_xml.cli.inputs.requests import read_request
from hermes_xml.cli.parse.strict import show_strictly
from hermes_xml.cli.parse.tolerant import show_refusal, show_reply

_NO_TOOLS = "give --tools FILE, or a capture: the tools decide how each value is read"


def run(arguments: argparse.Namespace) -> int:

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
