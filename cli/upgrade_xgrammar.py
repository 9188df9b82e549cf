"""`hermes-xml upgrade-xgrammar`: the second half of the install."""

import argparse
import shlex
import subprocess
from importlib.util import find_spec

from hermes_xml.cli.errors import CommandError
from hermes_xml.logits.requirement import require_xgrammar, upgrade_command


def run(_: argparse.Namespace) -> int:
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
    try:
        require_xgrammar()
    except ImportError as error:
        raise CommandError(str(error)) from error
