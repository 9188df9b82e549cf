"""The command line: each command's arguments and help.

A command names the module whose `run` takes the namespace and returns the exit code. Only that module is imported, so
`--help` is quick. A command that also sets `passthrough=[]` finds the flags that it does not know there.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from hermes_xml import __version__
from hermes_xml.cli.download import SMALL_MODEL

# Spelled out, since importing the grammar would slow every `--help`. A test holds them to the grammar's.
MASKED_LEVELS = ("form", "types", "schema")
DEFAULT_LEVEL = "form"
LEAST_PASSES = 3

_WORKLOADS = ("short", "parallel", "file", "prose")
_MOST = 10_000


class _ArgumentParser(argparse.ArgumentParser):
    """Keeps the line breaks of examples, and never takes one of vLLM's flags for the start of one of ours."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False, **options})


_Subparsers: TypeAlias = "argparse._SubParsersAction[_ArgumentParser]"


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _ArgumentParser(
        prog="hermes-xml",
        description="Grammar-constrained Hermes-XML tool calls for vLLM.",
        epilog="example:\n  hermes-xml probe http://127.0.0.1:8000\n\nEach command has a --help of its own.",
    )
    parser.add_argument("--version", action="version", version=f"hermes-xml {__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for add_command in _COMMANDS:
        add_command(subparsers)
    arguments, unknown = parser.parse_known_args(argv)
    if hasattr(arguments, "passthrough"):
        arguments.passthrough = [*unknown, *arguments.passthrough]
    elif unknown:
        subparsers.choices[arguments.command].error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments


def positive(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MOST:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to {_MOST}, not {text!r}")
    return int(text)


def _add_serve(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser(
        "serve",
        help="start vLLM with the right flags",
        usage="hermes-xml serve MODEL [--own-template] [vllm flags]",
        description="Run `vllm serve MODEL` with the hermes_xml tool and reasoning parsers. Other flags go to vLLM.\n"
        "With no GPU it uses the CPU platform, which is for trying and testing, and listens on 127.0.0.1.",
        epilog="example:\n  hermes-xml serve HuggingFaceTB/SmolLM2-135M-Instruct --own-template --port 8000",
    )
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face name or a folder; it comes before vLLM's flags")
    parser.add_argument(
        "--own-template", action="store_true", help="use our ChatML template, for a model that has none for this format"
    )
    parser.set_defaults(module="serve", passthrough=[])


def _add_demo(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="watch a small model call tools with the mask off and on",
        description="Start vLLM on the CPU with a small model, and send the same requests with the mask off and on.\n"
        "The first have a history that is seeded with garbled tags, and stock vLLM's parser reads them too.\n"
        "In the last the model writes a value that the tool does not take, and no other is run in its place.\n"
        "Where vLLM is not installed, plain transformers runs the model.",
        epilog="example:\n  hermes-xml demo\n\n"
        "The exit code is 1 if the default leaves a drifted call invalid, changes a value or lets a strict misfit run.",
    )
    parser.add_argument("--model", default=SMALL_MODEL, help="a ChatML model, by name or folder (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(module="demo")


def _add_probe(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser(
        "probe",
        help="test a live server, or find why a request fails on it",
        description="Show whether a server's template, mask and calls are right, or name why a request fails.",
        epilog="""\
examples:
  hermes-xml probe http://127.0.0.1:8000
  hermes-xml probe http://127.0.0.1:8000 --request capture.json

It never runs a tool, and connects only to the URL: no proxy, no redirect.
An API key is taken from VLLM_API_KEY. OPENAI_API_KEY goes only to the server in OPENAI_BASE_URL.

exit code: 0 healthy, 1 a fault was found, 2 the probe could not run, 3 it cannot tell""",
    )
    parser.add_argument("url", metavar="URL", help="the server, with or without /v1")
    parser.add_argument("--request", metavar="FILE", help="replay this request or capture; - for standard input")
    parser.add_argument("--tool", metavar="NAME", help="the tool that fails, where the replies do not show it")
    parser.add_argument("--model", metavar="NAME", help="default: the request's model, else the server's first")
    parser.add_argument("--passes", type=int, default=LEAST_PASSES, metavar="N", help="default and least: 3")
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="of silence; default: 300")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(module="probe.command")


def _add_report(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser(
        "report",
        help="sum up a server's captures and logs, worst first",
        description="Group what went wrong by tool, key and cause, each with its trend, an example and a remedy.",
        epilog="""\
examples:
  hermes-xml report ~/captures
  hermes-xml report ~/captures vllm.log vllm.log.1.gz
  docker logs --timestamps CONTAINER 2>&1 | hermes-xml report -

exit code: 0 the report was made, whatever it lists, 2 a path does not exist""",
    )
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a capture, a log, a folder of them, or - for a log")
    parser.add_argument("--top", type=positive, default=10, help="how many groups to show (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print every group, as JSON")
    parser.set_defaults(module="report.command")


def _add_check(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser(
        "check",
        help="check tools, a request or a chat template, offline",
        description="Show what the mask cannot enforce, what models often get wrong, and faults in a history.",
        epilog="""\
examples:
  hermes-xml check tools.json
  hermes-xml check request.json --template ./my-model
  hermes-xml check --template Qwen/Qwen3.6-27B

exit code: 0 no errors, 1 at least one error, 2 the input cannot be read""",
    )
    parser.add_argument("file", nargs="?", metavar="FILE", help="tools, a request or a capture; - for standard input")
    parser.add_argument("--template", metavar="PATH", help="also check a chat template: a file, a folder or a Hub id")
    parser.add_argument("--level", choices=MASKED_LEVELS, help=f"default: the request's level, else {DEFAULT_LEVEL}")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.set_defaults(module="check")


def _add_parse(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser(
        "parse",
        help="show the calls in a model's raw output, or in a capture",
        description="Read a raw output as the server does, and point at each repair and failure.",
        epilog="""\
examples:
  hermes-xml parse capture.json
  hermes-xml parse output.txt --tools tools.json
  hermes-xml parse --strict < output.txt

exit code: 0 nothing failed (repairs are fine), 1 something failed, 2 the input cannot be read""",
    )
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="an output or a capture; default: -")
    parser.add_argument("--tools", metavar="FILE", help="the tools, or the whole request; a capture has its own")
    parser.add_argument("--strict", action="store_true", help="use the Lark reference parser, which repairs nothing")
    parser.add_argument("--cut", action="store_true", help="the output was ended by max_tokens")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(module="parse")


def _add_grammar(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser(
        "grammar",
        help="print the grammar for tools or a request",
        description="Print a request's Lark grammar. Its tool_choice, parallel_tool_calls and level count.",
        epilog="""\
examples:
  hermes-xml grammar tools.json
  hermes-xml grammar tools.json --standalone > tools.lark
  hermes-xml grammar request.json --level schema --ebnf

exit code: 0 printed, 2 the input cannot be read or gets no grammar""",
    )
    parser.add_argument("file", metavar="FILE", help="tools, a request or a capture; - for standard input")
    syntax = parser.add_mutually_exclusive_group()
    syntax.add_argument(
        "--standalone", action="store_true", help='print Lark that lark.Lark(text, lexer="dynamic_complete") loads'
    )
    syntax.add_argument("--ebnf", action="store_true", help="print what vLLM gets (this loads xgrammar and torch)")
    parser.add_argument("--level", choices=MASKED_LEVELS, help=f"default: the request's level, else {DEFAULT_LEVEL}")
    parser.add_argument(
        "--reasoning",
        choices=("closed", "open", "optional"),
        default="closed",
        help="where the prompt leaves the model: past </think> (default), inside <think>, or free to open it; "
        "a capture or --template decides in its place",
    )
    parser.add_argument("--template", metavar="PATH", help="read that from the prompt that this chat template renders")
    parser.add_argument("--json", action="store_true", help="print the grammar and what it relaxes as JSON")
    parser.set_defaults(module="grammar")


def _add_bench(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser(
        "bench",
        help="measure what the mask costs on a live server, and what drafts gain",
        description="Send the same requests masked and unmasked, by turns, and compare their speed.\n"
        "Where the server drafts from the tools, do the same with those drafts and without.",
        epilog="""\
examples:
  hermes-xml bench http://127.0.0.1:8000 --output overhead.json
  hermes-xml bench http://127.0.0.1:8000 --concurrency 1 2 --tools my_tools.json

Run it while the server is otherwise idle. It never runs a tool, and connects only to the URL.
An API key is taken from VLLM_API_KEY. OPENAI_API_KEY goes only to the server in OPENAI_BASE_URL.""",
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
    parser.set_defaults(module="bench.command")


def _add_upgrade_xgrammar(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser(
        "upgrade-xgrammar",
        help="replace vLLM's xgrammar, if it is too old",
        description="If vLLM's xgrammar is too old for the plugin, install one that this vLLM can load.\n"
        "No other package changes. It prints the uv or pip command that it runs.",
        epilog="example:\n  hermes-xml upgrade-xgrammar",
    )
    parser.set_defaults(module="upgrade_xgrammar")


# In the order of `--help`.
_COMMANDS = (
    _add_serve,
    _add_demo,
    _add_probe,
    _add_report,
    _add_check,
    _add_parse,
    _add_grammar,
    _add_bench,
    _add_upgrade_xgrammar,
)
