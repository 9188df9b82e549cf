"""The `hermes-xml` command.

A subcommand is a module whose `add_parser(subparsers)` sets `run`: a function from the namespace to the exit code.
One that also sets `passthrough=[]` finds the flags that it does not know there.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

from hermes_xml import __version__
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.terminal import printable

__all__ = ["main"]

# Each command's module, in the order of `--help`.
COMMANDS = {
    "serve": "serve",
    "demo": "demo.command",
    "probe": "probe.command",
    "report": "report.command",
    "check": "check.command",
    "parse": "parse.command",
    "grammar": "grammar",
    "bench": "bench.command",
    "upgrade-xgrammar": "upgrade_xgrammar",
}

EXIT_ERROR = 2
# What a shell reports for a process that SIGINT or SIGPIPE ended.
EXIT_INTERRUPTED = 130
EXIT_CLOSED_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _parse(argv)
        code: int = arguments.run(arguments)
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


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _ArgumentParser(
        prog="hermes-xml",
        description="Grammar-constrained Hermes-XML tool calls for vLLM.",
        epilog="example:\n  hermes-xml probe http://127.0.0.1:8000\n\nEach command has a --help of its own.",
    )
    parser.add_argument("--version", action="version", version=f"hermes-xml {__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for module in COMMANDS.values():
        importlib.import_module(f"hermes_xml.cli.{module}").add_parser(subparsers)
    arguments, unknown = parser.parse_known_args(argv)
    if hasattr(arguments, "passthrough"):
        arguments.passthrough = [*unknown, *arguments.passthrough]
    elif unknown:
        subparsers.choices[arguments.command].error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments


class _ArgumentParser(argparse.ArgumentParser):
    """Keeps the line breaks of examples, and never takes one of vLLM's flags for the start of one of ours."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False, **options})
