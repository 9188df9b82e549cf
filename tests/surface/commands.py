"""What a person or a script can type."""

import argparse
import contextlib
import re
import runpy
import shlex
import sys
import warnings
from importlib.util import find_spec
from unittest.mock import patch

from hermes_xml.cli.main import main
from tests.surface.manual import ROOT, code_in_manual


class _Parsed(BaseException):
    """Stops a command once it has read its arguments."""


def commands():
    top = _parser_of(lambda: main(["check"]))
    (subcommands,) = [action.choices for action in top._actions if action.dest == "command"]
    facts = _flag_facts("hermes-xml", top)
    for name, parser in subcommands.items():
        facts |= _flag_facts(f"hermes-xml {name}", parser)
    return facts


def make_targets():
    makefile = (ROOT / "Makefile").read_text().replace("\\\n", " ")
    return set(" ".join(re.findall(r"^(\w[\w -]*):(?!=)", makefile, re.MULTILINE)).split())


def shown_make_targets():
    return {found[1] for code in code_in_manual() if (found := re.match(r"make ([a-z][\w-]*)", code))}


def shown_benchmarks():
    """Each module with its arguments, whether the manual runs it through `make` or by itself."""
    direct = re.compile(r"python -m (benchmarks\.[^#&\[]+)")
    made = re.compile(r"make bench-([\w-]+)(?: ARGS=('[^']*'|\S+))?")
    commands = set()
    for code in code_in_manual():
        commands |= {tuple(shlex.split(command)) for command in direct.findall(code)}
        for name, rest in made.findall(code):
            commands.add((f"benchmarks.{name.replace('-', '_')}", *shlex.split(rest.strip("'"))))
    return sorted(commands)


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


def takes_its_arguments(module, *arguments):
    if not arguments:
        return find_spec(module) is not None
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
        if isinstance(action, argparse._HelpAction):
            continue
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
