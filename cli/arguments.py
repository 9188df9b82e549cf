"""What the commands' argument parsers share."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Subparsers = argparse._SubParsersAction

# Spelled out, since importing the grammar would slow every `--help`. A test holds them to the grammar's.
MASKED_LEVELS = ("form", "types", "schema")
DEFAULT_LEVEL = "form"

_MOST = 10_000


def positive(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MOST:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to {_MOST}, not {text!r}")
    return int(text)
