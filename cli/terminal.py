"""Writing to a terminal that text from a model, a file or a server must not control."""

import json
import sys
import unicodedata
from typing import Literal

Style = Literal["bold", "dim", "red", "green", "yellow"]

# Controls, format characters (which can reverse a line), lone surrogates, and line and paragraph separators.
_UNSAFE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


def printable(text: str, keep: str = "\n\t") -> str:
    """Escape every control character but those in `keep`."""
    if text.isprintable():
        return text
    unsafe = {char for char in set(text) if unicodedata.category(char) in _UNSAFE_CATEGORIES and char not in keep}
    return text.translate({ord(char): char.encode("unicode_escape").decode() for char in unsafe})


def one_line(text: str, limit: int = 200) -> str:
    """The start of `text`, safe to put inside a line."""
    return printable(text if len(text) <= limit else text[:limit] + "...", keep="")


def paint(text: str, style: Style) -> str:
    """Colour `text` if standard output is a terminal that wants colour."""
    if not sys.stdout.isatty():
        return text  # Without waiting for rich to load.
    from rich.console import Console

    console = Console()
    with console.capture() as painted:
        console.out(text, style=None if console.no_color else style, highlight=False, end="")
    return painted.get()


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def describe_wanted(token: str) -> str:
    """The token that the mask forbade, which is empty for a stop token."""
    return f"to write {one_line(repr(token), 60)}" if token else "to end its turn"


def print_json(value: object) -> None:
    """Print a `--json` report. It is ASCII, so it holds no control character in any encoding."""
    print(json.dumps(value, indent=2).replace("\x7f", "\\u007f"))
