"""`hermes-xml upgrade-xgrammar`: the second half of the install."""

import argparse
import shlex
import subprocess
from importlib.util import find_spec

from hermes_xml.cli.arguments import Subparsers
from hermes_xml.cli.errors import CommandError


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "upgrade-xgrammar",
        help="replace vLLM's xgrammar, if it is too old",
        description="If vLLM's xgrammar is too old for the plugin, install one that this vLLM can load.\n"
        "No other package changes. It prints the uv or pip command that it runs.",
        epilog="example:\n  hermes-xml upgrade-xgrammar",
    )
    parser.set_defaults(run=run)


def run(_: argparse.Namespace) -> int:
    from hermes_xml.logits.requirement import upgrade_command

    command = upgrade_command()
    if command is None:
        print("xgrammar is new enough.")
    elif find_spec("vllm") is None:
        print("This environment has no vLLM, so xgrammar is left alone. To serve, install where vLLM is.")
    else:
        print(shlex.join(command), flush=True)
        if subprocess.run(command).returncode:
            raise CommandError("xgrammar could not be upgraded; the installer says why, above")
    return 0


def check_xgrammar() -> None:
    """For a command that builds a mask."""
    from hermes_xml.logits.requirement import require_xgrammar

    try:
        require_xgrammar()
    except ImportError as error:
        raise CommandError(str(error)) from error
