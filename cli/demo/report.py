"""The demo's verdicts, and the tables that show them."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hermes_xml.cli.client.faults import OVERRIDE_CODES, find_fault
from hermes_xml.cli.demo.engines import DemoAttempt
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.samples.home import TOOLS
from hermes_xml.cli.terminal import describe_wanted, printable

_HEADINGS = {"mask_off": "Mask off", "mask_form": "Mask on, at form", "mask_on": "Mask on, at types"}


def outcome_of(attempt: DemoAttempt) -> Json:
    """A call is `valid` if it fits its schema. With `overrides`, the mask made it so, and it may be wrong."""
    reply = attempt.reply
    fault = find_fault({"tools": TOOLS}, reply)
    overrides = [problem for problem in reply.problems if problem["code"] in OVERRIDE_CODES]
    return {
        "text": attempt.text,
        "calls": [{"name": call.name, "arguments": call.arguments} for call in reply.calls.values()],
        "valid": fault is None,
        "fault": fault.detail if fault else None,
        "overrides": [{key: problem.get(key) for key in ("code", "tool", "key", "wanted")} for problem in overrides],
        "tokens_per_second": round((reply.completion_tokens or 0) / attempt.seconds, 1),
    }


def print_report(report: Json) -> None:
    console, requests = Console(), report["requests"]
    for request in requests:
        sides = {heading: request[mode] for mode, heading in _HEADINGS.items() if request[mode]}
        table = Table(title=Text(request["prompt"], "bold"), title_justify="left", show_lines=True, expand=True)
        for heading in sides:
            table.add_column(heading, ratio=1, overflow="fold")
        table.add_row(*(Text(printable(side["text"].strip())) for side in sides.values()))
        table.add_row(*map(_verdict, sides.values()))
        console.print(table)
    off, on = (f"{_unaided(requests, mode)}/{len(requests)}" for mode in ("mask_off", "mask_on"))
    source = f"{printable(report['model'])}, {report['engine']}"
    print(f"Valid calls with the model's own values: {off} with the mask off, {on} with it on ({source}).")
    if overridden := [request for request in requests if request["mask_on"]["overrides"]]:
        print(
            f"In {len(overridden)} of {len(requests)} the level types overrode the model, and reported it: such a call "
            "is valid, and may not be what the model meant.\n"
            "The level form passes the model's value on, so that an agent can answer with an error."
        )


def _unaided(requests: list[Json], mode: str) -> int:
    return len([request for request in requests if request[mode]["valid"] and not request[mode]["overrides"]])


def _verdict(side: Json) -> Text:
    calls = "".join(f"{call['name']}({call['arguments']})\n" for call in side["calls"])
    if not side["valid"]:
        outcome = (printable(f"invalid: {side['fault']}"), "red")
    elif side["overrides"]:
        outcome = (printable("\n".join(map(_described, side["overrides"]))), "yellow")
    else:
        outcome = ("valid", "green")
    return Text.assemble(printable(calls), outcome, (f"\n{side['tokens_per_second']} tokens/s", "dim"))


def _described(override: Json) -> str:
    where = override["key"] or override["tool"] or "the name"
    return f"override at {where} ({override['code']}): the model wanted {describe_wanted(override['wanted'] or '')}"
