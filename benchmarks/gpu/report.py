"""A run's result as a Markdown block, to paste into an issue."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.gpu.drafts import METHODS
from benchmarks.gpu.server import DEFAULT, MASKS, NO_MASK, STOCK, TYPES, Json
from benchmarks.gpu.workloads import CALL_ALONE, WITH_PROSE
from hermes_xml.cli.tables import figure, interval, table

_MET, _MISSED, _UNDECIDED = "met", "**missed**", "undecided, so add `--rounds`"
_NO_SLOWER = 0.98
"""The least that the interval of two equally fast masks may reach."""


@dataclass(frozen=True)
class _Target:
    text: str
    at_once: int | None
    """None for every number of requests."""
    judge: Callable[[Json], str]


def _reaches(share: float) -> Callable[[Json], str]:
    return lambda row: _MET if row["of_no_mask"][DEFAULT]["mean"] >= share else _MISSED


def _keeps_up_with_stock(row: Json) -> str:
    """Of two equal masks each has the lower mean half of the time, so the interval decides."""
    ratio = row["default_of_stock"]
    if ratio["high"] < 1:
        return _MISSED
    return _MET if ratio["low"] >= _NO_SLOWER else _UNDECIDED


_TARGETS = (
    _Target("The default reaches 0.98 of no mask for 1 request", 1, _reaches(0.98)),
    _Target("The default reaches 0.95 of no mask for 32 requests", 32, _reaches(0.95)),
    _Target("The default is no slower than stock's grammar", None, _keeps_up_with_stock),
)


def failures(result: Json) -> list[str]:
    """The checks that failed, and the errors that ended a server's part of the run."""
    found = list(result["errors"])
    for label, server in result["servers"].items():
        found += [f"{label}: {name}: {fault}" for name, fault in server["checks"].items() if fault]
    return found


def markdown(result: Json) -> str:
    sections = [*_heading(result), _checks(result)]
    waves = [(label, row) for label, server in result["servers"].items() for row in server["waves"]]
    if waves:
        sections += _speeds(waves, result["servers"])
    if result["servers"]:
        sections.append("\n".join(f"- {target.text}: {_verdict(target, waves, result)}." for target in _TARGETS))
    if "new_tools" in result:
        sections.append(_new_tools(result["new_tools"]))
    if "drafts" in result:
        sections += _drafts(result["drafts"])
    return "\n\n".join(filter(None, sections))


def _heading(result: Json) -> Iterator[str]:
    machine, card = result["machine"], result["card"]
    device = f"{card['name']}, driver {card['driver']}" if card else "No GPU, so these times say nothing of one"
    versions = ", ".join(f"{name} {number}" for name, number in machine["versions"].items())
    flags = f" Added flags: `{' '.join(result['extra_flags'])}`." if result["extra_flags"] else ""
    yield f"### hermes-xml on the {result['shape']} shape: random weights, scripted tokens"
    yield f"{device}; {machine['cpu']}, {machine['cores']} cores; {versions}.{flags}"


def _checks(result: Json) -> str:
    if failed := failures(result):
        return "\n".join(f"- **FAILED** {failure}" for failure in failed)
    names = dict.fromkeys(name for server in result["servers"].values() for name in server["checks"])
    return f"Checks passed ({' and '.join(result['servers'])}): {'; '.join(names)}." if names else ""


def _speeds(waves: list[tuple[str, Json]], servers: Json) -> Iterator[str]:
    header = ["Drafts", "At once", "No mask, tokens/s", "Default", f"Default: {WITH_PROSE} / {CALL_ALONE}"]
    rows = [
        [
            *(label, row["at_once"], figure(row["tokens_per_second"][NO_MASK])),
            interval(row["of_no_mask"][DEFAULT]),
            " / ".join(f"{turn['of_no_mask'][DEFAULT]['mean']:.3f}" for turn in row["turns"].values()),
            *(interval(row["of_no_mask"][mask]) for mask in (TYPES, STOCK)),
            interval(row["default_of_stock"]),
        ]
        for label, row in waves
    ]
    passes = [
        f" {label} gave {server['tokens_per_pass']:.2f} tokens a pass."
        for label, server in servers.items()
        if "tokens_per_pass" in server
    ]
    yield "Each request's tokens/s, and its ratios to no mask, with 95% intervals." + "".join(passes)
    yield table([*header, "`types`", "Stock's grammar", "Default to stock's"], rows)


def _verdict(target: _Target, waves: list[tuple[str, Json]], result: Json) -> str:
    judged = [(label, row) for label, row in waves if target.at_once in (None, row["at_once"])]
    for verdict in (_MISSED, _UNDECIDED):
        if places := [f"{label}, {row['at_once']} at once" for label, row in judged if target.judge(row) == verdict]:
            return f"{verdict} ({'; '.join(places)})"
    if not judged:
        return "not measured"
    return f"{_MET} as far as the run came" if result["errors"] else _MET


def _new_tools(times: Json) -> str:
    figures = {"First token": times["first_token_ms"], "A neighbour's longest gap": times["longest_gap_ms"]}
    rows = [[name, *(figure(by_mask[mask]) for mask in MASKS)] for name, by_mask in figures.items()]
    return table([f"{times['tools']} new tools, ms", "No mask", "Default", "`types`", "Stock's grammar"], rows)


def _drafts(drafts: Json) -> Iterator[str]:
    rows = [
        [f"`{method}`", figure(drafts["tokens_per_second"][method]), figure(drafts["tokens_per_pass"][method])]
        for method in METHODS
    ]
    yield table([f"{drafts['calls']} short calls, {drafts['tools']} tools", "Decoding tokens/s", "Tokens a pass"], rows)
    verdict = "faster" if drafts["ratio"]["low"] > 1 else "not shown to be faster"
    yield f"Our drafts are {verdict} than `suffix`: {interval(drafts['ratio'])} of its tokens/s, with a 95% interval."
