"""The arguments of `hermes-xml demo`, and the order of its steps."""

import argparse
import sys

from hermes_xml.cli.arguments import Subparsers
from hermes_xml.cli.download import SMALL_MODEL, fetch_model
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.samples.home import DRIFT_PROMPTS, OVERRIDE_PROMPT, TOOLS
from hermes_xml.cli.terminal import print_json


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="watch a small model call tools with the mask off and on",
        description="Start vLLM on the CPU with a small model, and send the same requests with the mask off and on.\n"
        "The first have a history that is seeded with garbled tags, and stock vLLM's parser reads them too.\n"
        "In the last the mask overrides the model, and says so.\n"
        "Where vLLM is not installed, plain transformers runs the model.",
        epilog="example:\n  hermes-xml demo\n\nThe exit code is 1 if a masked reply has no valid call.",
    )
    parser.add_argument("--model", default=SMALL_MODEL, help="a ChatML model, by name or folder (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from hermes_xml.cli.demo.engines import as_stock_reads_it, on_transformers, on_vllm
    from hermes_xml.cli.demo.report import outcome_of, print_report
    from hermes_xml.cli.launch import has_vllm
    from hermes_xml.cli.progress import progress
    from hermes_xml.cli.upgrade_xgrammar import check_xgrammar

    check_xgrammar()
    engine, start = ("vLLM", on_vllm) if has_vllm() else ("transformers", on_transformers)
    if not has_vllm():
        print("vLLM is not installed, so plain transformers runs the same mask and parser.", file=sys.stderr)
    requests: list[Json] = []
    turns = [*((prompt, True) for prompt in DRIFT_PROMPTS), (OVERRIDE_PROMPT, False)]
    with progress(3 + len(turns)) as steps:
        steps.begin(f"Fetching {arguments.model}")
        folder = fetch_model(arguments.model)
        steps.begin(f"Starting {engine} on the CPU, which can take a minute or two")
        with start(folder) as ask:
            steps.begin("Warming up")
            ask(OVERRIDE_PROMPT, "types", True)  # Else the first timed request alone would pay for the shared prompt.
            for prompt, drifted in turns:
                steps.begin(prompt)
                unmasked, masked = ask(prompt, "off", drifted), outcome_of(ask(prompt, "types", drifted))
                sides = {
                    "stock": outcome_of(as_stock_reads_it(unmasked, folder)) if drifted and has_vllm() else None,
                    "mask_off": outcome_of(unmasked),
                    "mask_on": masked,
                    "mask_form": outcome_of(ask(prompt, "form", drifted)) if masked["overrides"] else None,
                }
                requests.append({"prompt": prompt, "drifted_history": drifted, **sides})
    report = {"model": arguments.model, "engine": engine, "tools": TOOLS, "requests": requests}
    if arguments.json:
        print_json(report)
    else:
        print_report(report)
    return 0 if all(request["mask_on"]["valid"] for request in requests) else 1
