"""`hermes-xml parse`: show the calls in a raw output, and point at each repair and failure."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from typing import get_args

from rich.cells import cell_len

from hermes_xml.cli.client.faults import LOOP_MEANING, LOOP_REMEDY, REPORTED_ONLY, ends_in_loop
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import STDIN, TextFile, json_documents, read_text, refuse_shared_stdin
from hermes_xml.cli.inputs.requests import Request, captured_request, read_request
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.terminal import count, describe_wanted, one_line, paint, print_json, printable
from hermes_xml.grammar import FormatError, Toolset, parse_strict
from hermes_xml.grammar.format.override import CloseReason
from hermes_xml.parsing import CAUSES, ForcedClose, Override, Problem, Reply, parse
from hermes_xml.parsing.causes import Finding, remedy
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.parser import unopened_reasoning
from hermes_xml.protocol.capture import FORMAT, Capture, Generation, Refusal
from hermes_xml.protocol.routes import json_object

_NO_TOOLS = "give --tools FILE, or a capture: the tools decide how each value is read"

_REMEDY = "start the server with HERMES_XML_CAPTURE=DIR, and give the file that its log names"

# A comment or a code fence may stand before the object. A capture that is not sound JSON then gets JSON's error.
_CAPTURE = re.compile(rf'\s*(?:(?:```|//|#).*\n\s*)*\{{[\s\S]*"format"\s*:\s*"{FORMAT}"')
_HTTP_HEADERS = re.compile(r"\A(?:HTTP/[\d.]+ \d+.*\n(?:[\w-]+:.*\n)*\s*)+")
_EVENT_FIELDS = ("data:", "event:", "id:", "retry:", ":")
_JSON_EVENT = re.compile(r"^data: ?\{", re.MULTILINE)
# Keys that together mark a JSON object as something other than a model's text.
_NOT_OUTPUTS = {
    "a server's reply, which is already parsed": ({"id", "choices"}, {"id", "output"}, {"id", "stop_reason"}),
    "a request": ({"messages", "tools"}, {"messages", "model"}, {"input", "tools"}, {"input", "model"}),
}

_MOST_ALIKE = 3
_CONTEXT = 60  # characters shown on each side of a caret


def run(arguments: argparse.Namespace) -> int:
    refuse_shared_stdin(arguments.file, arguments.tools)
    waits_for_typing = arguments.file == STDIN and sys.stdin.isatty()
    if waits_for_typing and arguments.tools is None and not arguments.strict:
        raise CommandError(_NO_TOOLS)
    output, request = _read_output(arguments.file)
    capture = request.capture if request else None
    if capture and capture.refusal:
        return _show_refusal(capture.route, capture.refusal, arguments.json)
    if arguments.strict:
        return _show_strictly(output, arguments.json)
    request = request if arguments.tools is None else read_request(arguments.tools)
    if request is None:
        raise CommandError(_NO_TOOLS)
    return _show_reply(output, capture, request.toolset(), arguments.cut, arguments.json)


def _read_output(path: str) -> tuple[TextFile, Request | None]:
    """A model's raw output, and its request if the file is a capture. What only looks like one is refused by name."""
    file = read_text(path)
    if not _CAPTURE.match(file.text):
        if what := _mistaken_for_output(_HTTP_HEADERS.sub("", file.text)):
            raise CommandError(f"{file.name}: this is {what}, and not the model's raw output; {_REMEDY}")
        return file, None
    first, *others = json_documents(file)
    if others:
        raise others[0].error("a second document begins here; this command takes one capture")
    request = captured_request(first)
    text = request.captured_turn.output if request.captured_turn else ""  # A refused request has none.
    return TextFile(f"{file.name} (output)", text), request


def _mistaken_for_output(text: str) -> str | None:
    if _is_event_stream(text):
        return "an SSE stream of a reply, which is already parsed"
    keys = set(json_object(text) or ())
    return next((what for what, marks in _NOT_OUTPUTS.items() if any(mark <= keys for mark in marks)), None)


def _is_event_stream(text: str) -> bool:
    """Every line must be a field, since a model may be writing such a stream into a file."""
    first, *others = text.strip().split("\n")
    lines = [first, *others[:-1]]  # A stream may have been cut inside its last line.
    return bool(_JSON_EVENT.search(text)) and all(line.startswith(_EVENT_FIELDS) for line in lines if line.strip())


def _show_reply(output: TextFile, capture: Capture | None, toolset: Toolset, cut: bool, as_json: bool) -> int:
    captured = capture.turn if capture else None
    reply = _parse(output.text, toolset, captured, cut)
    if captured:
        found = {problem.code for problem in reply.problems}
        reply.problems.extend(problem for problem in _reported_only(captured) if problem.code not in found)
    may_be_cut = captured.cut if captured else not reply.calls
    loops = may_be_cut and ends_in_loop(output.text)
    ok = not loops and all(problem.repaired for problem in reply.problems)
    if as_json:
        print_json({"ok": ok, **_report(reply), "ends_in_loop": loops})
    else:
        if capture and captured:
            _print_origin(capture, captured, reply)
        _print_reply(output, reply, captured)
        if loops:
            print(f"\n{paint('loop:', 'red')} {LOOP_MEANING}\n  {LOOP_REMEDY}")
    return 0 if ok else 1


def _show_refusal(route: str, refusal: Refusal, as_json: bool) -> int:
    if as_json:
        print_json({"ok": False, **_report(Reply()), "refusal": asdict(refusal)})
    else:
        print(paint("refused:", "red"), f"{route} answered {refusal.status}: {one_line(refusal.message, 2000)}")
        print("The model wrote nothing. Run `hermes-xml check` on this file.")
    return 1


def _parse(text: str, toolset: Toolset, captured: Generation | None, cut: bool) -> Reply:
    if captured is None:
        return parse(text, toolset, reasoning="open" if unopened_reasoning(text) else "optional", cut=cut)
    return parse(
        text,
        toolset,
        reasoning=captured.reasoning,
        cut=cut or captured.cut,
        split_reasoning=captured.split_reasoning,
        max_calls=None if captured.level == "off" else captured.max_calls,
        overrides=[Override(each["offset"], each["wanted"]) for each in captured.overrides],
        closes=[
            ForcedClose(problem.offset, reason)
            for problem in _reported_only(captured)
            for reason in get_args(CloseReason)
            if problem.code == reason
        ],
        refuse_steered=captured.refuse_steered,
    )


def _reported_only(turn: Generation) -> Iterator[Problem]:
    """The server's own findings. Of a problem, the format of a capture promises only the code."""
    source = Source()
    source.append(turn.output)
    for problem in turn.problems:
        if problem["code"] in REPORTED_ONLY:
            offset, tool = problem.get("offset"), problem.get("tool")
            offset = offset if isinstance(offset, int) and 0 <= offset <= source.length else 0
            finding = Finding(problem["code"], offset, str(problem.get("expected", "")), str(tool) if tool else None)
            index = problem.get("call_index")
            yield finding.locate(source, source.length, index if isinstance(index, int) else None)


def _report(reply: Reply) -> Json:
    return {
        "content": reply.content,
        "reasoning": reply.reasoning,
        "calls": [{"name": call.name, "arguments": call.arguments, "outcome": call.outcome} for call in reply.calls],
        "refused": [asdict(call) for call in reply.refused],
        "problems": [asdict(problem) for problem in reply.problems],
    }


def _print_origin(capture: Capture, turn: Generation, reply: Reply) -> None:
    origin = f"{capture.route} at {capture.time}, level {turn.level}, finish_reason {turn.finish_reason}"
    print(paint("capture:", "dim"), one_line(origin))
    reported = {problem["code"] for problem in turn.problems}
    if lost := reported - {problem.code for problem in reply.problems}:
        print(paint("note:", "yellow"), one_line(f"the server also reported {', '.join(sorted(lost))}"))


def _print_reply(source: TextFile, reply: Reply, captured: Generation | None) -> None:
    for label, text in (("reasoning", reply.reasoning), ("content", reply.content)):
        if text.strip():
            print(paint(f"{label}:", "dim"), printable(text.strip()).replace("\n", "\n  "))
    labelled = {
        call.index: (paint(f"call ({call.outcome}):", "bold"), call.name, call.arguments) for call in reply.calls
    }
    labelled |= {call.index: (paint("call (refused):", "red"), call.name, call.arguments) for call in reply.refused}
    for _, (label, name, arguments) in sorted(labelled.items()):
        print(label, one_line(name), printable(arguments, keep=""))
    for _, run_of_alike in groupby(reply.problems, lambda each: (each.code, each.tool, each.key)):
        alike = list(run_of_alike)
        for problem in alike[:_MOST_ALIKE]:
            _print_problem(source, problem, captured)
        if len(alike) > _MOST_ALIKE:
            print(f"\nAnd {len(alike) - _MOST_ALIKE} more like that, which --json lists.")
    repairs = len([problem for problem in reply.problems if problem.repaired])
    failures = len(reply.problems) - repairs
    refused = f" and {len(reply.refused)} refused" if reply.refused else ""
    totals = f"{count(len(reply.calls), 'call')}{refused}, {count(repairs, 'repair')}, {count(failures, 'failure')}."
    print("\n" + paint(totals, "bold"))


def _print_problem(source: TextFile, problem: Problem, captured: Generation | None) -> None:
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
    if not problem.repaired or problem.code in REPORTED_ONLY:
        print(f"  {remedy(problem.code, captured.level, captured.refuse_steered) if captured else cause.remedy}")


def _show_strictly(source: TextFile, as_json: bool) -> int:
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
    print(f"  | {' ' * cell_len(before)}{paint('^', 'red')} expected {one_line(expected)}")
