"""The demo's steps."""

import argparse
import sys
from dataclasses import replace

from hermes_xml.cli.demo.engines import Question, as_stock_reads_it, on_transformers, on_vllm
from hermes_xml.cli.demo.report import kept_its_promises, outcome_of, print_report
from hermes_xml.cli.download import fetch_model
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.launch import has_vllm
from hermes_xml.cli.progress import progress
from hermes_xml.cli.samples import DRIFT_PROMPTS, OVERRIDE_PROMPT, TOOLS
from hermes_xml.cli.terminal import print_json
from hermes_xml.cli.upgrade_xgrammar import check_xgrammar


def run(arguments: argparse.Namespace) -> int:
    check_xgrammar()
    engine, start = ("vLLM", on_vllm) if has_vllm() else ("transformers", on_transformers)
    if not has_vllm():
        print("vLLM is not installed, so plain transformers runs the same mask and parser.", file=sys.stderr)
    requests: list[Json] = []
    questions = [*(Question(prompt, drifted=True) for prompt in DRIFT_PROMPTS), Question(OVERRIDE_PROMPT, False)]
    with progress(3 + len(questions)) as steps:
        steps.begin(f"Fetching {arguments.model}")
        folder = fetch_model(arguments.model)
        steps.begin(f"Starting {engine} on the CPU, which can take a minute or two")
        with start(folder) as ask:
            steps.begin("Warming up")
            ask(Question(OVERRIDE_PROMPT, True))  # Else the first timed request alone would pay for the shared prompt.
            for question in questions:
                steps.begin(question.prompt)
                attempts = {"default": ask(question)}
                if question.drifted:
                    attempts["mask_off"] = ask(replace(question, level="off"))
                    if has_vllm():
                        attempts["stock"] = as_stock_reads_it(attempts["mask_off"], folder)
                else:
                    attempts["types"] = ask(replace(question, level="types"))
                    attempts["strict"] = ask(replace(question, strict=True))
                sides = {side: outcome_of(attempt) for side, attempt in attempts.items()}
                requests.append({"prompt": question.prompt, "drifted_history": question.drifted, **sides})
    report = {"model": arguments.model, "engine": engine, "tools": TOOLS, "requests": requests}
    if arguments.json:
        print_json(report)
    else:
        print_report(report)
    return 0 if kept_its_promises(report) else 1
