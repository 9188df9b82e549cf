"""Figures and tables as text."""

import io
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from hermes_xml.cli.json_types import Json
from hermes_xml.cli.terminal import one_line

# The least value that gets each number of decimals.
_DECIMALS = ((99.95, 0), (9.995, 1), (1, 2), (0.01, 3))
_ANY_WIDTH = 100_000


def table(header: Sequence[str], rows: Iterable[Sequence[object]], width: int | None = None) -> str:
    """Markdown; or, given a terminal's width, a table whose cells wrap to fit it."""
    headings, *cells = [[one_line(str(cell)).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    columns = [Column(heading, overflow="fold") for heading in headings]
    if width:
        grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    else:
        grid = Table(*columns, box=box.MARKDOWN)
    for row in cells:
        grid.add_row(*row)
    text = io.StringIO()
    Console(file=text, width=width or _ANY_WIDTH, color_system=None, markup=False, emoji=False).print(grid)
    return "\n".join(filter(None, map(str.rstrip, text.getvalue().splitlines())))


def figure(value: float | None) -> str:
    """Three significant digits, and never an exponent."""
    if value is None:
        return "-"
    if value == 0:
        return "0"
    decimals = next((decimals for least, decimals in _DECIMALS if value >= least), 4)
    return f"{value:,.{decimals}f}"


def interval(ratio: Json | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio['mean']:.3f}" + ("" if ratio["low"] is None else f" ({ratio['low']:.3f} to {ratio['high']:.3f})")
