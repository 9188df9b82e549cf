"""Point at a place in a text."""

from rich.cells import cell_len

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
    print(f"  | {' ' * cell_len(before)}{paint('^', 'red')} expected {one_line(expected)}")
