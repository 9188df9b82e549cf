"""Figures as Markdown tables."""

from collections.abc import Iterable, Sequence

from hermes_xml.cli.json_types import Json
from hermes_xml.cli.terminal import one_line

# The least value that gets each number of decimals.
_DECIMALS = ((99.95, 0), (9.995, 1), (1, 2), (0.01, 3))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[one_line(str(cell)).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in cells]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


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
