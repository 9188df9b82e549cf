"""`hermes-xml demo`: a small real model calls tools, with the mask off and on."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING, Any

from hermes_xml.cli.arguments import Subparsers
from hermes_xml.cli.download import SMALL_MODEL, fetch_model
from hermes_xml.cli.samples.home import PROMPTS, TOOLS
from hermes_xml.cli.terminal import print_json, printable

if TYPE_CHECKING:
    from hermes_xml.cli.demo.engines import Attempt

_MODES = ("mask_off", "mask_on")


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="watch a small model call tools with the mask off and on",
        description="Start vLLM on the CPU with a small model, and send the same requests with the mask off and on.\n"
        "Where vLLM is not installed, plain transformers runs the model.",
        epilog="example:\n  hermes-xml demo\n\nThe exit code is 1 if a masked reply has no valid call.",
    )
    parser.add_argument("--model", default=SMALL_MODEL, help="a ChatML model, by name or folder (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from hermes_xml.cli.demo.engines import on_transformers, on_vllm
    from hermes_xml.cli.launch import has_vllm
    from hermes_xml.cli.progress import progress

    engine, start = ("vLLM", on_vllm) if has_vllm() else ("transformers", on_transformers)
    if not has_vllm():
        print("vLLM is not installed, so plain transformers runs the same mask and parser.", file=sys.stderr)
    requests = []
    with progress(3 + len(PROMPTS)) as steps:
        steps.begin(f"Fetching {arguments.model}")
        folder = fetch_model(arguments.model)
        steps.begin(f"Starting {engine} on the CPU, which can take a minute or two")
        with start(folder) as ask:
            steps.begin("Warming up")
            ask(PROMPTS[-1], "types")  # Else the first timed request alone would pay for the shared prompt.
            for prompt in PROMPTS:
                steps.begin(prompt)
                off, on = _judged(ask(prompt, "off")), _judged(ask(prompt, "types"))
                requests.append({"prompt": prompt, "mask_off": off, "mask_on": on})
    report = {"model": arguments.model, "engine": engine, "tools": TOOLS, "requests": requests}
    if arguments.json:
        print_json(report)
    else:
        _print_table(report)
    return 0 if _valid_count(requests, "mask_on") == len(requests) else 1


def _judged(answer: Attempt) -> dict[str, Any]:
    from hermes_xml.cli.client.faults import find_fault

    fault = find_fault({"tools": TOOLS}, answer.reply)
    return {
        "text": answer.text,
        "calls": [{"name": call.name, "arguments": call.arguments} for call in answer.reply.calls.values()],
        "valid": fault is None,
        "fault": fault and fault.detail,
        "tokens_per_second": round((answer.reply.completion_tokens or 0) / answer.seconds, 1),
    }


def _valid_count(requests: list[dict[str, Any]], mode: str) -> int:
    return sum(request[mode]["valid"] for request in requests)


def _print_table(report: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def verdict(side: dict[str, Any]) -> Text:
        calls = "".join(f"{call['name']}({call['arguments']})\n" for call in side["calls"])
        outcome = ("valid", "green") if side["valid"] else (printable(f"invalid: {side['fault']}"), "red")
        return Text.assemble(printable(calls), outcome, (f"\n{side['tokens_per_second']} tokens/s", "dim"))

    console, requests = Console(), report["requests"]
    for request in requests:
        table = Table(title=Text(request["prompt"], "bold"), title_justify="left", show_lines=True, expand=True)
        table.add_column("Mask off", ratio=1, overflow="fold")
        table.add_column("Mask on", ratio=1, overflow="fold")
        table.add_row(*(Text(printable(request[mode]["text"].strip())) for mode in _MODES))
        table.add_row(*(verdict(request[mode]) for mode in _MODES))
        console.print(table)
    off, on = (f"{_valid_count(requests, mode)}/{len(requests)}" for mode in _MODES)
    print(f"Valid calls: {off} with the mask off, {on} with it on ({printable(report['model'])}, {report['engine']}).")
