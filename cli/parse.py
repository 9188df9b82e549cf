"""`hermes-xml parse`: show the calls in a raw output, and point at each repair and failure."""

from __future__ import annotations

import argparse
import json
import unicodedata
from dataclasses import asdict
from typing import TYPE_CHECKING

from hermes_xml.cli.arguments import Subparsers
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import STDIN, TextFile, read_source, refuse_shared_stdin
from hermes_xml.cli.terminal import count, one_line, paint, print_json, printable

if TYPE_CHECKING:
    from hermes_xml.grammar import ReasoningState, Toolset

_EPILOG = """\
examples:
  hermes-xml parse output.txt --tools tools.json
  hermes-xml parse --strict < output.txt

exit code: 0 nothing failed (repairs are fine), 1 something failed, 2 the input cannot be read"""

_CONTEXT = 60  # characters shown on each side of a caret


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "parse",
        help="show the calls in a model's raw output",
        description="Read a raw output as the server does, and point at each repair and failure.",
        epilog=_EPILOG,
    )
    parser.add_argument("file", nargs="?", default=STDIN, metavar="FILE", help="default: -, standard input")
    parser.add_argument("--tools", metavar="FILE", help="the tools, or the whole request")
    parser.add_argument("--strict", action="store_true", help="use the Lark reference parser, which repairs nothing")
    parser.add_argument("--cut", action="store_true", help="the output was ended by max_tokens")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from hermes_xml.cli.inputs.requests import read_request

    if arguments.tools is None and not arguments.strict:
        raise CommandError("give --tools FILE: the tools decide how each value is read")
    refuse_shared_stdin(arguments.file, arguments.tools)
    toolset = None if arguments.tools is None else read_request(arguments.tools).toolset()
    source = read_source(arguments.file)
    if toolset is None or arguments.strict:
        return _parse_strictly(source, arguments.json)
    return _parse(source, toolset, arguments.cut, arguments.json)


def _parse(source: TextFile, toolset: Toolset, cut: bool, as_json: bool) -> int:
    from hermes_xml.parsing import CAUSES, parse

    reply = parse(source.text, toolset, reasoning=_reasoning_state(source.text), cut=cut)
    failures = sum(not problem.repaired for problem in reply.problems)
    if as_json:
        calls = [{"name": call.name, "arguments": call.arguments, "outcome": call.outcome} for call in reply.calls]
        problems = [asdict(problem) for problem in reply.problems]
        report = {"content": reply.content, "reasoning": reply.reasoning, "calls": calls, "problems": problems}
        print_json({"ok": not failures, **report})
        return int(failures > 0)
    for label, text in (("reasoning", reply.reasoning), ("content", reply.content)):
        if text.strip():
            print(paint(f"{label}:", "dim"), printable(text.strip()).replace("\n", "\n  "))
    for call in reply.calls:
        print(paint(f"call ({call.outcome}):", "bold"), one_line(call.name), printable(call.arguments, keep=""))
    for problem in reply.problems:
        label = f"{'repaired' if problem.repaired else 'failed'}[{problem.code}]"
        subject = ".".join(filter(None, (problem.tool, problem.key)))
        cause = CAUSES[problem.code]
        print(f"\n{paint(label, 'yellow' if problem.repaired else 'red')} {one_line(subject)}".rstrip())
        print(f"  {cause.meaning}")
        _point(source, problem.offset, problem.expected)
        if not problem.repaired:
            print(f"  {cause.remedy}")
    repairs = len(reply.problems) - failures
    totals = f"{count(len(reply.calls), 'call')}, {count(repairs, 'repair')}, {count(failures, 'failure')}."
    print("\n" + paint(totals, "bold"))
    return int(failures > 0)


def _reasoning_state(text: str) -> ReasoningState:
    """With no prompt to go by: an output that closes a think block that it did not open began inside one."""
    before, closer, _ = text.partition("</think>")
    inside_a_call = before.rfind("<function") > before.rfind("</function>")
    return "open" if closer and "<think>" not in before and not inside_a_call else "optional"


def _parse_strictly(source: TextFile, as_json: bool) -> int:
    from hermes_xml.grammar import FormatError, parse_strict

    try:
        calls = parse_strict(source.text)
    except FormatError as error:
        if as_json:
            place = {"offset": error.offset, "line": error.line, "column": error.column}
            print_json({"ok": False, "calls": [], "problems": [{**place, "expected": error.expected}]})
        else:
            print(paint("failed:", "red"), "the text is not in the strict format")
            _point(source, error.offset, error.expected)
        return 1
    if as_json:
        listed = [{"name": call.name, "parameters": call.parameters} for call in calls]
        print_json({"ok": True, "calls": listed, "problems": []})
        return 0
    for call in calls:
        print(paint("call:", "bold"), one_line(call.name))
        for key, raw in call.parameters:
            print(printable(f"  {key} = {json.dumps(raw, ensure_ascii=False)}", keep=""))
    print("\n" + paint(f"{count(len(calls), 'call')} in the strict format.", "bold"))
    return 0


def _point(source: TextFile, offset: int, expected: str) -> None:
    """Print the line around `offset` with a caret under it."""
    line_start = source.text.rfind("\n", 0, offset) + 1
    start = max(line_start, offset - _CONTEXT)
    before = ("..." if start > line_start else "") + printable(source.text[start:offset], keep="")
    after = one_line(source.text[offset : offset + _CONTEXT + 1].partition("\n")[0], _CONTEXT)
    print(f"  {printable(source.name)}:{source.line_at(offset)}:{offset - line_start + 1}")
    print(f"  | {before}{after}")
    print(f"  | {' ' * _width(before)}{paint('^', 'red')} expected {one_line(expected)}")


def _width(text: str) -> int:
    """The terminal cells that `text` takes."""
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)
