"""A report, as JSON or as text."""

import argparse
import math
import shutil
import textwrap
from datetime import datetime, timedelta

from hermes_xml.cli.json_types import Json
from hermes_xml.cli.report.sources import Sources
from hermes_xml.cli.report.summary import summarise
from hermes_xml.cli.terminal import Style, count, one_line, paint, print_json

_BARS = "·▁▂▃▄▅▆▇█"
_MOST_BARS = 48
_MOST_SKIPPED = 10
_LONGEST_PATH = 4096
_WIDEST = 120
_HOUR = timedelta(hours=1)
_HEADINGS: dict[str, tuple[str, Style]] = {
    "doubtful": ("Calls that may have run with the wrong arguments", "red"),
    "setting": ("What a setting can mend", "yellow"),
    "failed": ("Other failures", "yellow"),
    "repaired": ("Other repairs", "green"),
}


def run(arguments: argparse.Namespace) -> int:
    sources = Sources(arguments.paths)
    summary = summarise(sources.records())
    report = {"captures": sources.captures, "logs": sources.logs, "skipped": sources.skipped}
    report |= {"unread_lines": sources.unread_lines, **summary}
    if arguments.json:
        print_json(report)
    else:
        print_report(report, arguments.top)
    return 0


def print_report(report: Json, top: int) -> None:
    groups = report["groups"]
    hours = _hours(report["first_hour"], report["last_hour"]) if report["first_hour"] else ""
    print(f"{count(report['captures'], 'capture')} and {count(report['logs'], 'log')}{hours}.")
    for skipped in report["skipped"][:_MOST_SKIPPED]:
        print(paint("skipped:", "yellow"), one_line(f"{skipped['path']}: {skipped['reason']}", _LONGEST_PATH))
    if (unlisted := len(report["skipped"]) - _MOST_SKIPPED) > 0:
        print(paint("skipped:", "yellow"), f"{unlisted} more, which --json lists")
    _print_totals(report)
    section = None
    for group in groups[:top]:
        if _section(group) != section:
            section = _section(group)
            print("\n" + paint(*_HEADINGS[section]))
        _print_group(group, report)
    if rest := groups[top:]:
        times = count(sum(group["count"] for group in rest), "time")
        print(f"\n{count(len(rest), 'more group')}, {times} in all. Raise --top to see them.")


def _print_totals(report: Json) -> None:
    if report["turns"]:
        print(f"{report['failed_turns']} of {count(report['turns'], 'turn')} had a failure.")
    if unread := report["unread_lines"]:
        print(paint("unread:", "yellow"), f"{count(unread, 'line')} of hermes-xml's could not be read.")
        print("A terminal may have wrapped them. Save the log with a redirection, or pipe it in.")
    elif not (report["groups"] or report["skipped"]) and (report["captures"] or report["logs"]):
        print("Nothing went wrong.")


def _section(group: Json) -> str:
    return "setting" if group["needs_setting"] and group["severity"] != "doubtful" else group["severity"]


def _print_group(group: Json, report: Json) -> None:
    subject = ".".join(filter(None, (group["tool"], group["key"])))
    share = group["turns"] and f"in {group['turns']} of {count(report['turns'], 'turn')}"
    headline = ", ".join(filter(None, (subject, group["cause"], count(group["count"], "time"), share, group["trend"])))
    example = group["example"]
    print("\n" + paint(one_line(headline), "bold"))
    _print_field("what", group["meaning"])
    if group["trend"]:
        _print_field("when", _bars(group["by_hour"], report["first_hour"], report["last_hour"]))
    # A path is not wrapped, so that it can be copied.
    print(f"  {'example':8} {one_line(example['place'], _LONGEST_PATH)}")
    _print_field("", example["detail"])
    _print_field("remedy", group["remedy"])


def _print_field(label: str, text: str) -> None:
    width, start = min(shutil.get_terminal_size().columns, _WIDEST), f"  {label:8} "
    for line in textwrap.wrap(one_line(text, 600), width, initial_indent=start, subsequent_indent=" " * len(start)):
        print(line)


def _bars(by_hour: dict[str, int], first: str, last: str) -> str:
    start = datetime.fromisoformat(first)
    hours = (datetime.fromisoformat(last) - start) // _HOUR + 1
    step = math.ceil(hours / _MOST_BARS)
    counts = [0] * math.ceil(hours / step)
    for hour, times in by_hour.items():
        counts[(datetime.fromisoformat(hour) - start) // _HOUR // step] += times
    bars = "".join(_BARS[math.ceil(times / max(counts) * (len(_BARS) - 1))] for times in counts)
    return f"{bars}  at most {max(counts)} in {count(step, 'hour')}"


def _hours(first: str, last: str) -> str:
    return f", from {first} to {last.removesuffix('00')}59".replace("T", " ")
