"""Run the benchmark, and print or save its results."""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

from hermes_xml.cli.bench.measure import Settings, measure
from hermes_xml.cli.bench.report import serving_tables
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.requests import read_request
from hermes_xml.cli.terminal import print_json


def run(arguments: argparse.Namespace) -> int:
    output = arguments.output
    if output and not _is_writable(output):
        raise CommandError(f"cannot write to {output}")
    settings = Settings(
        model=arguments.model,
        level=arguments.level,
        stock=arguments.stock,
        workloads=list(dict.fromkeys(arguments.workloads)),
        concurrency=arguments.concurrency,
        rounds=arguments.rounds,
        tool_count=arguments.tool_count,
        tools=read_request(arguments.tools).tools if arguments.tools else [],
        max_tokens=arguments.max_tokens,
    )
    result = measure(Server(arguments.url, arguments.timeout), settings)
    if arguments.json:
        print_json(result)
    else:
        print(serving_tables(result, shutil.get_terminal_size().columns if sys.stdout.isatty() else None))
    if output:
        try:
            output.write_text(json.dumps(result, indent=2))
        except OSError as error:
            raise CommandError(f"cannot write to {output}: {error.strerror}") from error
    return 0


def _is_writable(file: Path) -> bool:
    """Asked before the run, which takes minutes."""
    return not file.is_dir() and os.access(file if file.exists() else file.parent, os.W_OK)
