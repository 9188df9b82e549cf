"""The demo's verdicts, and the tables that show them."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hermes_xml.cli.client.faults import count_refused, find_fault
from hermes_xml.cli.demo.engines import DemoAttempt
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.samples import TOOLS
from hermes_xml.cli.terminal import describe_wanted, printable
from hermes_xml.parsing.causes import STEERED_CALL
from hermes_xml.protocol.refused_call import REFUSED_NAME

_HEADINGS = {
    "stock": "Stock vLLM's parser",
    "mask_off": "Our parser, mask off",
    "types": "A mask on values (the level types)",
    "default": "Our default",
    "strict": "Our default, with strict tools",
}
_COUNTED = {"stock": "with stock vLLM's parser", "mask_off": "with ours alone", "default": "at our default"}
_ABOUT_DRIFT = "1. Drift. A model copies its history, and we have seeded this one with garbled tags.\n"
_ABOUT_MISFIT = "2. A value that does not fit. The history is clean, but the tools know no such room.\n"
_AFTER_OVERRIDE = (
    "A mask on values made a valid call that the model did not mean. The default masks only the markup, so no such "
    "call can run: the client gets the model's own value to check, or, for a strict tool, a refusal."
)


def outcome_of(attempt: DemoAttempt) -> Json:
    """A call is `valid` if it fits its schema. With `overrides`, the mask made it so. A `refused` one cannot run."""
    reply = attempt.reply
    fault = find_fault({"tools": TOOLS}, reply)
    overrides = [problem for problem in reply.problems if problem["code"] in STEERED_CALL]
    return {
        "text": attempt.text,
        "calls": [{"name": call.name, "arguments": call.arguments} for call in reply.calls.values()],
        "valid": fault is None,
        "refused": count_refused(reply) > 0,
        "fault": fault.detail if fault else None,
        "overrides": [{key: problem.get(key) for key in ("code", "tool", "key", "wanted")} for problem in overrides],
        "tokens_per_second": round((reply.completion_tokens or 0) / attempt.seconds, 1),
    }


def kept_its_promises(report: Json) -> bool:
    """At the default each drifted call is valid, the mask changed no value, and a strict misfit is refused."""
    requests = report["requests"]
    own = [request[side] for request in requests for side in ("default", "strict") if side in request]
    return (
        all(request["default"]["valid"] for request in requests if request["drifted_history"])
        and not any(side["overrides"] for side in own)
        and not any(_may_run_misfit(request["strict"]) for request in requests if "strict" in request)
    )


def _may_run_misfit(side: Json) -> bool:
    return bool(side["calls"]) and not (side["valid"] or side["refused"])


def print_report(report: Json) -> None:
    drifted = [request for request in report["requests"] if request["drifted_history"]]
    clean = [request for request in report["requests"] if not request["drifted_history"]]
    console = Console()
    console.print(Text(f"{printable(report['model'])}, on {report['engine']}.\n"))
    console.print(Text(_ABOUT_DRIFT))
    _print_tables(console, drifted)
    shown = [mode for mode in _COUNTED if all(mode in request for request in drifted)]
    counts = ", ".join(f"{_unaided(drifted, mode)}/{len(drifted)} {_COUNTED[mode]}" for mode in shown)
    console.print(Text(f"Valid calls with the model's own values: {counts}.\n", "bold"))
    console.print(Text(_ABOUT_MISFIT))
    _print_tables(console, clean)
    if kept_its_promises(report) and any(request["types"]["overrides"] for request in clean):
        console.print(Text(_AFTER_OVERRIDE))


def _print_tables(console: Console, requests: list[Json]) -> None:
    for request in requests:
        sides = {heading: request[mode] for mode, heading in _HEADINGS.items() if mode in request}
        table = Table(title=Text(request["prompt"], "bold"), title_justify="left", show_lines=True, expand=True)
        for heading in sides:
            table.add_column(heading, ratio=1, overflow="fold")
        table.add_row(*(Text(printable(side["text"].strip())) for side in sides.values()))
        table.add_row(*map(_verdict, sides.values()))
        console.print(table)


def _unaided(requests: list[Json], mode: str) -> int:
    return len([request for request in requests if request[mode]["valid"] and not request[mode]["overrides"]])


def _verdict(side: Json) -> Text:
    calls = "".join(f"{call['name']}({call['arguments']})\n" for call in side["calls"])
    if side["refused"]:
        calls = f"{REFUSED_NAME}(…)\n"
        outcome = (printable(f"refused, so no client runs it: {side['fault']}"), "cyan")
    elif not side["valid"]:
        outcome = (printable(f"invalid: {side['fault']}"), "red")
    elif side["overrides"]:
        outcome = (printable("\n".join(map(_described, side["overrides"]))), "yellow")
    else:
        outcome = ("valid", "green")
    return Text.assemble(printable(calls), outcome, (f"\n{side['tokens_per_second']} tokens/s", "dim"))


def _described(override: Json) -> str:
    where = override["key"] or override["tool"] or "the name"
    return f"override at {where} ({override['code']}): the model wanted {describe_wanted(override['wanted'] or '')}"
