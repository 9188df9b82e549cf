"""The `hermes-xml` command: run a subcommand, and turn what stops it into a line and an exit code."""

import importlib
import io
import os
import sys
from collections.abc import Sequence

from hermes_xml.cli.arguments import parse_arguments
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.terminal import printable

EXIT_ERROR = 2
# What a shell reports for a process that SIGINT or SIGPIPE ended.
EXIT_INTERRUPTED = 130
EXIT_CLOSED_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parse_arguments(argv)
        code: int = importlib.import_module(f"hermes_xml.cli.{arguments.module}").run(arguments)
        sys.stdout.flush()
    except CommandError as error:
        print(f"hermes-xml: {printable(str(error))}", file=sys.stderr)
        return EXIT_ERROR
    except KeyboardInterrupt:
        print("hermes-xml: interrupted", file=sys.stderr)
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_CLOSED_PIPE
    return code
