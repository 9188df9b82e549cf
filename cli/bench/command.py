"""The arguments of `hermes-xml bench`, and where its results go."""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

from hermes_xml.cli.arguments import DEFAULT_LEVEL, MASKED_LEVELS, Subparsers, positive
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.terminal import print_json

_WORKLOADS = ("short", "parallel", "file", "prose")
_EPILOG = """\
examples:
  hermes-xml bench http://127.0.0.1:8000 --output overhead.json
  hermes-xml bench http://127.0.0.1:8000 --concurrency 1 2 --tools my_tools.json

Run it while the server is otherwise idle. It never runs a tool, and connects only to the URL.
An API key is taken from VLLM_API_KEY. OPENAI_API_KEY goes only to the server in OPENAI_BASE_URL."""


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "bench",
        help="measure what the mask costs on a live server, and what drafts gain",
        description="Send the same requests masked and unmasked, by turns, and compare their speed.\n"
        "Where the server drafts from the tools, do the same with those drafts and without.",
        epilog=_EPILOG,
    )
    add = parser.add_argument
    add("url", metavar="URL", help="the server, with or without /v1")
    add("--model", metavar="NAME", help="default: the server's first")
    add("--level", choices=MASKED_LEVELS, default=DEFAULT_LEVEL, help="of the masked requests; default: %(default)s")
    add("--stock", action="store_true", help="the server runs vLLM's own parser: mask by sending strict tools")
    add("--workloads", nargs="+", choices=_WORKLOADS, default=_WORKLOADS, help="default: all")
    add("--concurrency", nargs="+", type=positive, default=[1, 8, 32], metavar="N", help="default: 1 8 32")
    add("--rounds", type=positive, default=5, metavar="N", help="pairs of waves for each row; default: 5")
    add("--tools", metavar="FILE", help="offer these tools beside the workloads' four")
    add("--tool-count", type=positive, default=21, metavar="N", help="else generate tools up to N; default: 21")
    add("--max-tokens", type=positive, metavar="N", help="cut each reply here; default: 128 to 768, by workload")
    add("--timeout", type=positive, default=600, metavar="SECONDS", help="of silence; default: 600")
    add("--output", type=Path, metavar="FILE", help="also write the results here, as JSON")
    add("--json", action="store_true", help="print JSON in place of the tables")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from hermes_xml.cli.bench.measure import Settings, measure
    from hermes_xml.cli.bench.report import serving_tables
    from hermes_xml.cli.client.server import Server
    from hermes_xml.cli.inputs.requests import read_request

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
