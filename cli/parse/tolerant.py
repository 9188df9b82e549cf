"""What the server's parser makes of an output."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import get_args

from hermes_xml.cli.client.faults import REPORTED_ONLY
from hermes_xml.cli.inputs.files import TextFile
from hermes_xml.cli.inputs.outputs import SavedOutput
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.loops import LOOP_MEANING, LOOP_REMEDY, ends_in_loop
from hermes_xml.cli.parse.caret import point
from hermes_xml.cli.terminal import count, describe_wanted, one_line, paint, print_json, printable
from hermes_xml.grammar import Toolset
from hermes_xml.grammar.format.override import CloseReason
from hermes_xml.parsing import CAUSES, ForcedClose, Override, Problem, Reply, parse
from hermes_xml.parsing.causes import Finding, remedy
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.parser import unopened_reasoning
from hermes_xml.protocol.capture import Capture, Generation, Refusal


def show_reply(output: SavedOutput, toolset: Toolset, cut: bool, as_json: bool) -> int:
    captured = output.capture.turn if output.capture else None
    reply = _parse(output.file.text, toolset, captured, cut)
    if captured:
        found = {problem.code for problem in reply.problems}
        reply.problems.extend(problem for problem in _reported_only(captured) if problem.code not in found)
    may_be_cut = captured.cut if captured else not reply.calls
    loops = may_be_cut and ends_in_loop(output.file.text)
    ok = not loops and all(problem.repaired for problem in reply.problems)
    if as_json:
        print_json({"ok": ok, **_report(reply), "ends_in_loop": loops})
    else:
        if output.capture and captured:
            _print_origin(output.capture, captured, reply)
        _print_reply(output.file, reply, captured)
        if loops:
            print(f"\n{paint('loop:', 'red')} {LOOP_MEANING}\n  {LOOP_REMEDY}")
    return 0 if ok else 1


def show_refusal(route: str, refusal: Refusal, as_json: bool) -> int:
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
    for problem in reply.problems:
        _print_problem(source, problem, captured)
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
    point(source, problem.offset, problem.expected)
    if problem.code.startswith("steered_"):
        print(f"  The model wanted {describe_wanted(problem.wanted)}.")
    if not problem.repaired or problem.code in REPORTED_ONLY:
        print(f"  {remedy(problem.code, captured.level, captured.refuse_steered) if captured else cause.remedy}")
