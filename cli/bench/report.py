"""The benchmark's results as tables."""

from collections.abc import Callable, Sequence

from hermes_xml.cli.bench.figures import DRAFT_MODES, MODES
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.machine import machine_line
from hermes_xml.cli.tables import figure, interval, table
from hermes_xml.cli.terminal import one_line

# Each column's heading, and what it shows of a row.
_Columns = dict[str, Callable[[Json], object]]

_ROW_NAME: _Columns = {"Workload": lambda row: row["workload"], "At once": lambda row: row["concurrency"]}
_SPEED: _Columns = {
    "Decoding tokens/s": lambda row: _both(row, "tokens_per_second"),
    "Ratio (95% interval)": lambda row: interval(row["ratio"]),
    "Ratio, decoding only": lambda row: interval(row["decoding_ratio"]),
    "Same tokens": lambda row: _share(row["same_tokens"]),
}
_LATENCY: _Columns = {
    "First token, ms": lambda row: _both(row, "first_token_ms"),
    "Gap p50, ms": lambda row: _both(row, "gap_p50_ms"),
    "Gap p99, ms": lambda row: _both(row, "gap_p99_ms"),
    "Valid": lambda row: _both(row, "valid", _share),
    "Refused": lambda row: _both(row, "refused", _share),
    "Drafts accepted": lambda row: _both(row, "draft_acceptance", _share),
}
_DRAFTS: _Columns = {
    "Tokens a pass": lambda row: _both(row, "tokens_per_pass", modes=DRAFT_MODES),
    **_SPEED,
    "Decoding tokens/s": lambda row: _both(row, "tokens_per_second", modes=DRAFT_MODES),
}
FIRST_TOKEN_HEADINGS = ("First token, ms", "Ratio of times (95% interval)")
_DRAFTS_HEADING = (
    "Drafts from the tools. Two figures in a cell are without / with them, and a ratio is with to without.\n"
    "A request without them still has its passes padded to the drafts' width, so it runs a little slower than it "
    "would on a server with no speculation."
)


def serving_tables(result: Json, width: int | None = None) -> str:
    """Markdown, unless they are to fit a terminal's width."""
    server, rows = result["server"], [*result["workloads"], *result["overall"]]
    heading = (
        f"Model {one_line(server['model'])} on vLLM {one_line(server['vllm'])}. Mask: {result['mask']}. "
        f"{result['tools']} tools, {result['rounds']} rounds.\nClient: {machine_line(result['client'])}\n"
        "Two figures in a cell are unmasked / masked. A ratio is of tokens/s, masked to unmasked, from the request on."
    )
    first_tokens = [[sight, *first_token_cells(times)] for sight, times in result["first_token_ms"].items()]
    parts = [heading, _table(_SPEED, rows, width), _table(_LATENCY, rows, width)]
    parts.append(table(["Toolset", *FIRST_TOKEN_HEADINGS], first_tokens, width))
    if result.get("drafts"):
        parts += [_DRAFTS_HEADING, _table(_DRAFTS, result["drafts"], width)]
    return "\n\n".join(parts)


def first_token_cells(times: Json) -> list[str]:
    return [" / ".join(figure(times[mode]) for mode in MODES), interval(times["ratio"])]


def _table(columns: _Columns, rows: list[Json], width: int | None) -> str:
    columns = _ROW_NAME | columns
    return table(list(columns), [[cell(row) for cell in columns.values()] for row in rows], width)


def _both(row: Json, key: str, show: Callable[[float | None], str] = figure, modes: Sequence[str] = MODES) -> str:
    return " / ".join(show(row[mode][key]) for mode in modes)


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"
