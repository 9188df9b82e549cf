"""Point at a place in a text."""

import unicodedata

from hermes_xml.cli.inputs.files import TextFile
from hermes_xml.cli.terminal import one_line, paint, printable

_CONTEXT = 60  # characters shown on each side of a caret


def point(source: TextFile, offset: int, expected: str) -> None:
    """Print the line around `offset` with a caret under it."""
    line_start = source.text.rfind("\n", 0, offset) + 1
    start = max(line_start, offset - _CONTEXT)
    before = ("..." if start > line_start else "") + printable(source.text[start:offset], keep="")
    after = one_line(source.text[offset : offset + _CONTEXT + 1].partition("\n")[0], _CONTEXT)
    print(f"  {printable(source.name)}:{source.line_at(offset)}:{offset - line_start + 1}")
    print(f"  | {before}{after}")
    print(f"  | {' ' * _width(before)}{paint('^', 'red')} expected {one_line(expected)}")


def _width(text: str) -> int:
    """The terminal cells that `text` takes."""
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)
