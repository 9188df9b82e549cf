"""Draw the README's plot from the last paced run."""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.results import RESULTS, run_script
from hermes_xml.cli.errors import CommandError

_STYLES = {"hermes_xml": ("hermes-xml", "#1f6fb2"), "stock": ("stock qwen3_coder, strict", "#b0b0b0")}
_BAR_WIDTH = 0.36


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=RESULTS.parents[1] / "docs" / "overhead.svg")
    output = parser.parse_args().output
    try:
        paced = json.loads((RESULTS / "paced.json").read_text())
    except OSError as error:
        raise CommandError("there is no paced run to draw; run `make bench-paced` first") from error

    figure = Figure(figsize=(8.4, 3.4), layout="constrained")
    speed, wait = figure.subplots(1, 2, width_ratios=[3, 2])
    for place, (name, run) in enumerate(paced["runs"].items()):
        (label, colour), shift = _STYLES[name], (place - 0.5) * _BAR_WIDTH
        ratios = [row["ratio"] for row in run["overall"]]
        means = [ratio["mean"] for ratio in ratios]
        margins = [[abs((ratio[end] or ratio["mean"]) - ratio["mean"]) for ratio in ratios] for end in ("low", "high")]
        places = [index + shift for index in range(len(means))]
        bars = speed.bar(places, means, _BAR_WIDTH, yerr=margins, color=colour, label=label)
        speed.bar_label(bars, fmt="%.3f", fontsize=9)
        speed.set_xticks(range(len(means)), [f"{row['concurrency']} at once" for row in run["overall"]])
        waits = [times["masked"] for times in run["first_token_ms"].values()]
        wait.bar_label(wait.bar([shift, 1 + shift], waits, _BAR_WIDTH, color=colour), fmt="%.0f", fontsize=9)
        wait.set_xticks([0, 1], [f"{run['tools']} tools, {sight}" for sight in run["first_token_ms"]], fontsize=9)
    speed.set_title("Tokens/s of a whole request, masked to unmasked", fontsize=10)
    wait.set_title("Masked first token, ms (lower is better)", fontsize=10)
    for axes in (speed, wait):
        axes.margins(y=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"Real vLLM with a scripted model paced at {paced['pace']} tokens/s; no GPU", fontsize=11)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "hermes-xml"}):
        figure.savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    run_script(main)
