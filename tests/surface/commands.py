"""What a person or a script can type, and the JSON that comes back."""

import argparse
import contextlib
import io
import json
import re
import runpy
import shlex
import sys
import warnings
from importlib.util import find_spec
from unittest.mock import patch

from hermes_xml.cli.main import main
from tests.surface.facts import key_facts
from tests.surface.files import ROOT

REQUEST, OUTPUT = (str(ROOT / "docs/examples" / name) for name in ("request.json", "output.txt"))

_UNENFORCEABLE = b'{"name": "t", "parameters": {"properties": {"a": {"type": "array", "uniqueItems": true}}}}'

# As the released manual gives them.
BENCHMARK_COMMANDS = (
    "benchmarks.accuracy http://127.0.0.1:8000",
    "benchmarks.drafts",
    "benchmarks.exactness",
    "benchmarks.cliffs tools.json more_tools.json",
    "benchmarks.lookahead calls.jsonl",
    "benchmarks.paced --rounds 2",
    "benchmarks.parts my_tools.json",
    "benchmarks.plot",
    "benchmarks.real",
    "benchmarks.serving http://127.0.0.1:8000",
    "benchmarks.soak --requests 10000",
)

# They depend on the machine, or on how the reply's tokens fell into chunks. So do the types of bench's other keys.
_VARYING_BENCH_KEYS = re.compile(r"gpus\[|llguidance|decoding_ratio\.")


class _Parsed(BaseException):
    """Stops a command once it has read its arguments."""


def commands():
    top = _parser_of(lambda: main(["check"]))
    (subcommands,) = [action.choices for action in top._actions if action.dest == "command"]
    facts = _flag_facts("hermes-xml", top)
    for name, parser in subcommands.items():
        facts |= _flag_facts(f"hermes-xml {name}", parser)
    return facts


def documented_commands():
    makefile = (ROOT / "Makefile").read_text().replace("\\\n", " ")
    rules = re.findall(r"^(\w[\w -]*):(?!=)", makefile, re.MULTILINE)
    facts = {"make": sorted(" ".join(rules).split())}
    for command in BENCHMARK_COMMANDS:
        facts[f"python -m {command}"] = _takes_its_arguments(*shlex.split(command))
    for module in ("benchmarks.hostile", "hermes_xml.cli.__main__"):
        facts[f"python -m {module}"] = find_spec(module) is not None
    return facts


def offline_reports():
    with patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(_UNENFORCEABLE))):
        relaxed = report("grammar", "-", "--level", "schema")
    call = b"<tool_call>\n<function=t>\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>"
    with patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(call))):
        strict = report("parse", "--strict")
    return {
        **key_facts("check", report("check", REQUEST, "--template", str(ROOT / "grammar/chat_template.jinja"))),
        **key_facts("parse", report("parse", OUTPUT, "--tools", REQUEST)),
        **key_facts("parse --strict", strict),
        **key_facts("parse --strict, failing", report("parse", OUTPUT, "--strict")),
        **key_facts("grammar", relaxed),
    }


def live_reports(server):
    small = ("--workloads", "prose", "--concurrency", "1", "--rounds", "2", "--tool-count", "4")
    bench = report("bench", server.url, *small)
    return {
        **key_facts("probe", report("probe", server.url)),
        **key_facts("probe --request", report("probe", server.url, "--request", REQUEST)),
        **{name: [] for name in key_facts("bench", bench) if not _VARYING_BENCH_KEYS.search(name)},
    }


def demo_report(demo):
    return key_facts("demo", {**demo, "tools": []})


def report(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main([*arguments, "--json"])
    return json.loads(output.getvalue())


def _parser_of(command):
    """The parser that accepted the command's arguments. The command goes no further."""
    parse, parsers = argparse.ArgumentParser.parse_known_args, []

    def parse_and_stop(parser, *arguments, **options):
        parsers.append(parser)
        namespace, unknown = parse(parser, *arguments, **options)
        if parser is not parsers[0]:
            return namespace, unknown
        if unknown:
            parser.error(f"unrecognized arguments: {unknown}")
        raise _Parsed

    with patch.object(argparse.ArgumentParser, "parse_known_args", parse_and_stop), contextlib.suppress(_Parsed):
        command()
    return parsers[0]


def _takes_its_arguments(module, *arguments):
    with patch.object(sys, "argv", [module, *arguments]), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # runpy warns of a module that another test has imported.
        try:
            _parser_of(lambda: runpy.run_module(module, run_name="__main__"))
        except (ImportError, SystemExit):
            return False
    return True


def _flag_facts(command, parser):
    facts, required, positions = {}, [], 0
    for action in parser._actions:
        names = action.option_strings
        if not names:
            positions += 1
            names = [f"argument {positions}"]
        for name in names:
            facts[f"{command} {name}"] = f"nargs={action.nargs} default={_default_of(action)!r}"
            if action.choices:
                facts[f"{command} {name} choices"] = list(action.choices)
        if action.required:
            required.append(names[0])
    return {**facts, f"{command} requires": required}


def _default_of(action):
    if action.default == argparse.SUPPRESS:
        return None
    return list(action.default) if isinstance(action.default, tuple) else action.default
