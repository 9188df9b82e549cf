"""`hermes-xml parse`: show the calls in a raw output, and point at each repair and failure."""

from __future__ import annotations

import argparse
import json
import sys
import unicodedata
from dataclasses import asdict
from typing import TYPE_CHECKING

from hermes_xml.cli.arguments import Subparsers
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import STDIN, TextFile, refuse_shared_stdin
from hermes_xml.cli.terminal import count, describe_wanted, one_line, paint, print_json, printable

if TYPE_CHECKING:
    from hermes_xml.cli.json_types import Json
    from hermes_xml.grammar import ReasoningState, Toolset
    from hermes_xml.parsing import Problem, Reply
    from hermes_xml.server.capture.format import Capture, Generation, Refusal

_EPILOG = """\
examples:
  hermes-xml parse capture.json
  hermes-xml parse output.txt --tools tools.json
  hermes-xml parse --strict < output.txt

exit code: 0 nothing failed (repairs are fine), 1 something failed, 2 the input cannot be read"""

_NO_TOOLS = "give --tools FILE, or a capture: the tools decide how each value is read"
_CONTEXT = 60  # characters shown on each side of a caret


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "parse",
        help="show the calls in a model's raw output, or in a capture",
        description="Read a raw output as the server does, and point at each repair and failure.",
        epilog=_EPILOG,
    )
    parser.add_argument("file", nargs="?", default=STDIN, metavar="FILE", help="an output or a capture; default: -")
    parser.add_argument("--tools", metavar="FILE", help="the tools, or the whole request; a capture has its own")
    parser.add_argument("--strict", action="store_true", help="use the Lark reference parser, which repairs nothing")
    parser.add_argument("--cut", action="store_true", help="the output was ended by max_tokens")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from hermes_xml.cli.inputs.outputs import read_output
    from hermes_xml.cli.inputs.requests import read_request

    refuse_shared_stdin(arguments.file, arguments.tools)
    needs_tools = arguments.tools is None and not arguments.strict
    if needs_tools and arguments.file == STDIN and sys.stdin.isatty():
        raise CommandError(_NO_TOOLS)
    output = read_output(arguments.file)
    capture = output.request.capture if output.request else None
    if capture and capture.refusal:
        return _show_refusal(capture.route, capture.refusal, arguments.json)
    if arguments.strict:
        return _parse_strictly(output.file, arguments.json)
    request = output.request if arguments.tools is None else read_request(arguments.tools)
    if request is None:
        raise CommandError(_NO_TOOLS)
    reply = _parse(output.file.text, request.toolset(), capture.turn if capture else None, arguments.cut)
    ok = all(problem.repaired for problem in reply.problems)
    if arguments.json:
        print_json({"ok": ok, **_report(reply)})
    else:
        if capture and capture.turn:
            _print_origin(capture, capture.turn, reply)
        _print_reply(output.file, reply)
    return 0 if ok else 1


def _parse(text: str, toolset: Toolset, captured: Generation | None, cut: bool) -> Reply:
    from hermes_xml.parsing import Override, parse

    if captured is None:
        return parse(text, toolset, reasoning=_reasoning_state(text), cut=cut)
    return parse(
        text,
        toolset,
        reasoning=captured.reasoning,
        cut=cut or captured.cut,
        split_reasoning=captured.split_reasoning,
        max_calls=captured.max_calls,
        overrides=[Override(each["offset"], each["wanted"]) for each in captured.overrides],
    )


def _reasoning_state(text: str) -> ReasoningState:
    """With no prompt to go by: an output that closes a think block that it did not open began inside one."""
    from hermes_xml.grammar.format.tags import FUNCTION, THINK

    before, closer, _ = text.partition(THINK.close)
    inside_a_call = before.rfind(FUNCTION.stem) > before.rfind(FUNCTION.close)
    return "open" if closer and THINK.open not in before and not inside_a_call else "optional"


def _report(reply: Reply) -> Json:
    return {
        "content": reply.content,
        "reasoning": reply.reasoning,
        "calls": [{"name": call.name, "arguments": call.arguments, "outcome": call.outcome} for call in reply.calls],
        "problems": [asdict(problem) for problem in reply.problems],
    }


def _show_refusal(route: str, refusal: Refusal, as_json: bool) -> int:
    from hermes_xml.parsing import Reply

    if as_json:
        print_json({"ok": False, **_report(Reply()), "refusal": asdict(refusal)})
    else:
        print(paint("refused:", "red"), f"{route} answered {refusal.status}: {one_line(refusal.message, 2000)}")
        print("The model wrote nothing. Run `hermes-xml check` on this file.")
    return 1


def _print_origin(capture: Capture, turn: Generation, reply: Reply) -> None:
    origin = f"{capture.route} at {capture.time}, level {turn.level}, finish_reason {turn.finish_reason}"
    print(paint("capture:", "dim"), one_line(origin))
    reported = {problem["code"] for problem in turn.problems}
    if lost := reported - {problem.code for problem in reply.problems}:
        print(paint("note:", "yellow"), one_line(f"the server also reported {', '.join(sorted(lost))}"))


def _print_reply(source: TextFile, reply: Reply) -> None:
    for label, text in (("reasoning", reply.reasoning), ("content", reply.content)):
        if text.strip():
            print(paint(f"{label}:", "dim"), printable(text.strip()).replace("\n", "\n  "))
    for call in reply.calls:
        print(paint(f"call ({call.outcome}):", "bold"), one_line(call.name), printable(call.arguments, keep=""))
    for problem in reply.problems:
        _print_problem(source, problem)
    repairs = len([problem for problem in reply.problems if problem.repaired])
    failures = len(reply.problems) - repairs
    totals = f"{count(len(reply.calls), 'call')}, {count(repairs, 'repair')}, {count(failures, 'failure')}."
    print("\n" + paint(totals, "bold"))


def _print_problem(source: TextFile, problem: Problem) -> None:
    from hermes_xml.parsing import CAUSES

    cause = CAUSES[problem.code]
    if problem.repaired:
        label = paint(f"repaired[{problem.code}]", "yellow")
    else:
        label = paint(f"failed[{problem.code}]", "red")
    subject = ".".join(filter(None, (problem.tool, problem.key)))
    print(f"\n{label} {one_line(subject)}".rstrip())
    print(f"  {cause.meaning}")
    _point(source, problem.offset, problem.expected)
    if problem.code.startswith("steered_"):
        print(f"  The model wanted {describe_wanted(problem.wanted)}.")
    if not problem.repaired:
        print(f"  {cause.remedy}")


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
