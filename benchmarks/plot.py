"""Draw the README's plot from the last paced run."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.results import RESULTS, run_script
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json

_STYLES = {"hermes_xml": ("hermes-xml", "#1f6fb2"), "stock": ("stock qwen3_coder, strict", "#b0b0b0")}
_BAR_WIDTH = 0.36
_PANEL_INCHES = 3.7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=RESULTS.parents[1] / "docs" / "overhead.svg")
    output = parser.parse_args().output
    try:
        paced = json.loads((RESULTS / "paced.json").read_text())
    except OSError as error:
        raise CommandError("there is no paced run to draw; run `make bench-paced` first") from error
    if not paced["runs"]:
        raise CommandError("the last paced run measured no parser; run `make bench-paced` with one")

    panels = [_draw_speed, _draw_first_token]
    figure = Figure(figsize=(_PANEL_INCHES * len(panels), 3.6), layout="constrained")
    for axes, draw in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        draw(axes, paced)
        axes.margins(y=0.12)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
        axes.title.set_fontsize(10)
    figure.suptitle(f"Real vLLM with a scripted model paced at {paced['pace']} tokens/s; no GPU", fontsize=11)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "hermes-xml"}):
        figure.savefig(output, metadata={"Date": None})


def _draw_speed(axes: Axes, paced: Json) -> None:
    for place, (name, run) in enumerate(paced["runs"].items()):
        label, colour = _STYLES[name]
        ratios = [row["ratio"] for row in run["overall"]]
        means = [ratio["mean"] for ratio in ratios]
        margins = [[abs((ratio[end] or ratio["mean"]) - ratio["mean"]) for ratio in ratios] for end in ("low", "high")]
        _draw_bars(axes, place, means, "%.2f", yerr=margins, color=colour, label=label)
        axes.set_xticks(range(len(means)), [f"{row['concurrency']} at once" for row in run["overall"]])
    axes.set_title("Whole-request tokens/s, masked to unmasked")


def _draw_first_token(axes: Axes, paced: Json) -> None:
    for place, (name, by_count) in enumerate(paced["new_tools"].items()):
        _, colour = _STYLES[name]
        _draw_bars(axes, place, [times["new"]["ratio"]["mean"] for times in by_count.values()], "%.2f", color=colour)
        axes.set_xticks(range(len(by_count)), [f"{count} new tools" for count in by_count])
    axes.set_title("Time to the first token, masked to unmasked")


def _draw_bars(axes: Axes, place: int, heights: list[float], number_format: str, **style: Any) -> None:
    """One bar of each pair: the left for `place` 0, the right for 1."""
    centres = [index + (place - 0.5) * _BAR_WIDTH for index in range(len(heights))]
    axes.bar_label(axes.bar(centres, heights, _BAR_WIDTH, **style), fmt=number_format, fontsize=9)


if __name__ == "__main__":
    run_script(main)
