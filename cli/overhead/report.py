"""Results as Markdown tables, with the machine that they came from."""

import contextlib
import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from hermes_xml.cli.chat import Json
from hermes_xml.cli.terminal import one_line

_PACKAGES = ("hermes-xml", "vllm", "xgrammar", "llguidance")


def describe_machine() -> Json:
    machine: Json = {"cpu": platform.machine(), "cores": os.cpu_count(), "gpus": []}
    with contextlib.suppress(OSError, IndexError):
        machine["cpu"] = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        machine["gpus"] = subprocess.check_output(query, text=True, timeout=10).splitlines()
    machine["versions"] = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(PackageNotFoundError):
            machine["versions"][package] = version(package)
    return machine


def machine_line(machine: Json) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in machine["versions"].items())
    return f"{machine['cpu']}, {machine['cores']} cores, {', '.join(machine['gpus']) or 'no GPU'}; {versions}."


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
    decimals = 0 if value >= 99.95 or not value else 1 if value >= 9.995 else 2 if value >= 1 else 3
    return f"{value:,.{decimals if value >= 0.01 or not value else 4}f}"


def interval(ratio: Json | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio['mean']:.3f}" + ("" if ratio["low"] is None else f" ({ratio['low']:.3f} to {ratio['high']:.3f})")


def serving_tables(result: Json) -> str:
    server, rows = result["server"], [*result["workloads"], *result["overall"]]
    speed = table(
        ["Workload", "At once", "Decoding tokens/s", "Ratio (95% interval)", "Ratio, decoding only", "Same tokens"],
        [
            [
                *(row["workload"], row["concurrency"], _both(row, "tokens_per_second")),
                *(interval(row["ratio"]), interval(row["decoding_ratio"]), f"{row['same_tokens']:.0%}"),
            ]
            for row in rows
        ],
    )
    latency = table(
        ["Workload", "At once", "First token, ms", "Gap p50, ms", "Gap p99, ms", "Valid", "Drafts accepted"],
        [
            [
                *(row["workload"], row["concurrency"]),
                *(_both(row, key) for key in ("first_token_ms", "gap_p50_ms", "gap_p99_ms")),
                *(_both(row, key, shares=True) for key in ("valid", "draft_acceptance")),
            ]
            for row in rows
        ],
    )
    first_token = table(
        ["Toolset", "First token, ms"],
        [
            [sight, f"{figure(ms['unmasked'])} / {figure(ms['masked'])}"]
            for sight, ms in result["first_token_ms"].items()
        ],
    )
    heading = (
        f"Model {one_line(server['model'])} on vLLM {one_line(server['vllm'])}. Mask: {result['mask']}. "
        f"{result['tools']} tools, {result['rounds']} rounds.\nClient: {machine_line(result['client'])}\n"
        "Two figures in a cell are unmasked / masked. A ratio is of tokens/s, masked to unmasked, from the request on."
    )
    return "\n\n".join([heading, speed, latency, first_token])


def _both(row: Json, key: str, shares: bool = False) -> str:
    values = (row["unmasked"][key], row["masked"][key])
    return " / ".join(f"{value:.0%}" if shares and value is not None else figure(value) for value in values)
