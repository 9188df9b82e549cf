"""Serving overhead with a real small model on the CPU platform. It is slow, so the default run is short."""

import argparse
import sys

from benchmarks.results import publish, run_script
from hermes_xml.cli.arguments import positive
from hermes_xml.cli.bench.measure import Settings, measure
from hermes_xml.cli.bench.report import serving_tables
from hermes_xml.cli.bench.workloads import WORK_TOOLS, WORKLOADS
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.download import SMALL_MODEL, fetch_model
from hermes_xml.cli.launch import CHAT_TEMPLATE, THREE_DRAFTS, local_server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--concurrency", nargs="+", type=positive, default=[1])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--max-tokens", type=positive, default=64)
    arguments = parser.parse_args()
    settings = Settings(
        workloads=arguments.workloads,
        concurrency=arguments.concurrency,
        rounds=arguments.rounds,
        tool_count=len(WORK_TOOLS),
        max_tokens=arguments.max_tokens,
    )
    print(f"Starting vLLM with {arguments.model}", file=sys.stderr)
    flags = ("--served-model-name", arguments.model, "--chat-template", str(CHAT_TEMPLATE), *THREE_DRAFTS)
    with local_server(fetch_model(arguments.model), *flags) as local:
        result = measure(Server(local.url, timeout=600), settings)
    publish("real", result, f"## A real model on the CPU\n\n{serving_tables(result)}")


if __name__ == "__main__":
    run_script(main)
