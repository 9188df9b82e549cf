"""Progress on standard error: a live bar on a terminal, and plain lines anywhere else."""

import contextlib
import sys
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from hermes_xml.cli.terminal import one_line


class Steps:
    """Shows which step of a long job has begun."""

    def __init__(self, bar: Progress, total: int | None) -> None:
        self._bar, self._total, self._begun = bar, total, 0
        self._task = bar.add_task("", total=total)

    def begin(self, description: str) -> None:
        self._bar.update(self._task, description=one_line(description), completed=self._begun)
        self._begun += 1
        if self._bar.disable:
            position = f"[{self._begun}/{self._total}] " if self._total else ""
            print(position + one_line(description), file=sys.stderr)


@contextlib.contextmanager
def progress(total: int | None = None) -> Iterator[Steps]:
    columns = (SpinnerColumn(), BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    console = Console(stderr=True)
    # Few refreshes, since benchmarks share the machine with this bar.
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=2)
    with bar if console.is_terminal else contextlib.nullcontext():
        yield Steps(bar, total)
