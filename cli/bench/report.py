"""Results as Markdown tables, with the machine that they came from."""

from hermes_xml.cli.json_types import Json
from hermes_xml.cli.machine import machine_line
from hermes_xml.cli.tables import figure, interval, table
from hermes_xml.cli.terminal import one_line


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
