"""Serving overhead at a GPU's pace: real vLLM, a scripted model, three drafts and Qwen's 248k vocabulary.

A slow model hides what a mask costs. This one takes no work, and each of its steps ends at a deadline.
"""

import argparse
import dataclasses
import sys

from benchmarks.results import publish, run_script
from benchmarks.scripted import MODEL, THREE_DRAFTS, script, scripted_server
from hermes_xml.cli.arguments import positive
from hermes_xml.cli.bench.measure import Settings, measure
from hermes_xml.cli.bench.report import serving_tables
from hermes_xml.cli.bench.workloads import WORK_TOOLS, WORKLOADS, Workload
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.tables import figure, interval, table
from hermes_xml.grammar import render_call

_FLAGS = {"hermes_xml": (), "stock": ("--tool-call-parser", "qwen3_coder", "--reasoning-parser", "qwen3")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pace", type=positive, default=80, help="tokens a second for each request; default: 80")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--concurrency", nargs="+", type=positive, default=[1, 8, 32])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--parsers", nargs="+", choices=_FLAGS, default=list(_FLAGS))
    parser.add_argument("--level", choices=("types", "schema"), default="types")
    arguments = parser.parse_args()
    settings = Settings(
        level=arguments.level,
        workloads=arguments.workloads,
        concurrency=arguments.concurrency,
        rounds=arguments.rounds,
        prompt=_scripted_prompt,
    )
    runs = {}
    for name in arguments.parsers:
        print(f"Starting vLLM with the {name} parser", file=sys.stderr)
        with scripted_server(*THREE_DRAFTS, *_FLAGS[name], vocabulary="qwen", pace=arguments.pace) as local:
            server = Server(local.url, timeout=120)
            _require_mask(server, stock=name == "stock")
            runs[name] = measure(server, dataclasses.replace(settings, stock=name == "stock"))
    details = [f"### {name}\n\n{serving_tables(run)}" for name, run in runs.items()]
    heading = f"## A scripted model, paced at {arguments.pace} tokens/s"
    publish("paced", {"pace": arguments.pace, "runs": runs}, "\n\n".join([heading, *details, _headline(runs)]))


def _scripted_prompt(workload: Workload) -> str:
    return workload.prompt + script(workload.prose + "\n".join(render_call(*call) for call in workload.calls))


def _require_mask(server: Server, stock: bool) -> None:
    """A mask that was not on would cost nothing, so make the model try a word for an integer."""
    attempts = script(*(render_call("start_timer", {"minutes": minutes}) for minutes in ("ten", 10)))
    reply = server.chat(
        {
            "model": MODEL,
            "messages": [{"role": "user", "content": attempts}],
            "tools": [{**tool, "function": {**tool["function"], "strict": stock}} for tool in WORK_TOOLS],
            "chat_template_kwargs": {"enable_thinking": False},
            "max_tokens": 100,
        }
    )
    if [call.arguments.replace(" ", "") for call in reply.calls.values()] != ['{"minutes":10}']:
        raise CommandError(f"this server does not mask its calls, so there is nothing to measure: {reply}")


def _headline(runs: dict[str, Json]) -> str:
    rows = [
        [
            *(row["concurrency"], name),
            " / ".join(figure(row[mode]["tokens_per_second"]) for mode in ("unmasked", "masked")),
            *(interval(row["ratio"]), interval(row["decoding_ratio"])),
        ]
        for name, run in runs.items()
        for row in run["overall"]
    ]
    header = [
        "At once",
        "Parser",
        "Decoding tokens/s, unmasked / masked",
        "Ratio (95% interval)",
        "Ratio, decoding only",
    ]
    return "### All workloads\n\n" + table(header, sorted(rows, key=lambda row: row[0]))


if __name__ == "__main__":
    run_script(main)
