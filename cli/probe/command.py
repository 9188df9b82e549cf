"""The probe's steps and its report: is this server fixed, and if a request fails on it, why?"""

import argparse
from collections.abc import Callable
from dataclasses import asdict

from hermes_xml.cli.arguments import LEAST_PASSES
from hermes_xml.cli.client.completion import APIS
from hermes_xml.cli.client.faults import REPORTED_ONLY, ReplyFault, usable_toolset
from hermes_xml.cli.client.features import plugin_level
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.findings import CheckFinding, check_history
from hermes_xml.cli.inputs.requests import Request, read_request
from hermes_xml.cli.json_types import Json, tool_name
from hermes_xml.cli.probe.diagnosis import Circumstances, diagnose
from hermes_xml.cli.probe.health import ForcedClose, assess, force_close, repeat_calls
from hermes_xml.cli.probe.inspection import TemplateFinding, find_mask, inspect_template
from hermes_xml.cli.probe.replay import Replayable, replay
from hermes_xml.cli.terminal import count, one_line, paint, print_json, printable

HEALTHY, FAULTY, CANNOT_TELL = 0, 1, 3
_CODE_OF_HEALTH = {True: HEALTHY, False: FAULTY, None: CANNOT_TELL}
_CODE_OF_CAUSE = {"none": HEALTHY, "unknown": CANNOT_TELL}
_ROOM_FOR_REASONING = 2048

Say = Callable[[str], None]


def run(arguments: argparse.Namespace) -> int:
    if arguments.passes < LEAST_PASSES:
        raise CommandError(f"--passes must be at least {LEAST_PASSES}: drift comes and goes, so fewer prove nothing")
    if not 0 < arguments.timeout < 1e6:
        raise CommandError("--timeout must be a number of seconds above 0")
    if arguments.tool and arguments.request is None:
        raise CommandError("--tool needs --request")
    request = None if arguments.request is None else read_request(arguments.request)
    if request:
        _require_replayable(request, arguments.tool)
    server = Server(arguments.url, arguments.timeout)
    models = server.models()
    model = _choose_model(list(models), arguments.model, request)
    say: Say = (lambda _: None) if arguments.json else (lambda line: print(line, flush=True))
    say(_row("server", f"{server.url}, model {model}"))
    if request:
        code, report = _replay(server, request, model, arguments, say)
    else:
        ceiling = min(_ROOM_FOR_REASONING, (models[model] or 2 * _ROOM_FOR_REASONING) // 2)
        code, report = _check_health(server, {"model": model, "max_tokens": ceiling}, arguments.passes, say)
    if arguments.json:
        print_json({"ok": code == HEALTHY, "url": server.url, "model": model, **report})
    return code


def _require_replayable(request: Request, tool: str | None) -> None:
    if request.refusal or (request.capture and request.capture.refusal):
        return  # What is refused, and why, is for the replay to show.
    if not request.messages or not request.tools:
        raise CommandError(f"{request.place}: --request needs a whole request, with messages and tools")
    if tool and tool not in map(tool_name, request.tools):
        raise CommandError(f"{request.place}: the request has no tool named {tool}")


def _choose_model(served: list[str], named: str | None, request: Request | None) -> str:
    wanted = named or (request.body.get("model") if request else None)
    if wanted in served:
        return str(wanted)
    if served and (wanted is None or (named is None and len(served) == 1)):
        return served[0]
    raise CommandError(f"the server has no model {wanted or 'at all'}; choose with --model from: {', '.join(served)}")


def _inspect(server: Server, model: str, say: Say) -> tuple[str | None, TemplateFinding]:
    """The server's level, or None if it does not run our parser, and what its template asks for."""
    level = plugin_level(server, model)
    say(_row("parser", "hermes_xml" if level else "not hermes_xml"))
    if level:
        say(_row("level", level))
    template = inspect_template(server, model)
    good = None if template.state == "unknown" else template.state == "xml"
    say(_row("template", f"{template.state}: {template.evidence}", good))
    return level, template


def _check_health(server: Server, base: Json, passes: int, say: Say) -> tuple[int, Json]:
    level, template = _inspect(server, base["model"], say)
    plugin = level is not None
    mask = find_mask(server, base, passes, plugin)
    say(_row("mask", f"{mask.state}: {mask.evidence}", good=mask.state == "on"))
    calls, all_faults = {}, []
    for mode in ("whole", "streamed"):
        faults = list(filter(None, repeat_calls(server, base, passes, stream=mode == "streamed")))
        say(_tally(f"{mode} calls", passes, faults))
        calls[mode] = {"passes": passes, "faults": [asdict(fault) for fault in faults]}
        all_faults += faults
    can_close = plugin and mask.state != "off"
    close = force_close(server, base) if can_close else ForcedClose("skipped", "it needs the mask of hermes_xml")
    _show_forced_close(close, say)
    verdict = assess(level, template, mask, all_faults)
    say(f"\n{paint(verdict.summary, 'bold')} {verdict.fix}".rstrip())
    return _CODE_OF_HEALTH[verdict.healthy], {
        "plugin": plugin,
        "level": level,
        "template": asdict(template),
        "mask": asdict(mask),
        "calls": calls,
        "forced_close": asdict(close),
        "summary": verdict.summary,
        "fix": verdict.fix,
    }


def _show_forced_close(close: ForcedClose, say: Say) -> None:
    good = {"closed": True, "not_closed": False, "skipped": None}[close.state]
    say(_row("forced close", f"{close.state.replace('_', ' ')}: {close.evidence}", good))
    if close.state != "closed":
        return
    say(_row("  end of the reasoning", close.reasoning_end))
    if close.content:
        say(_row("  then the text", close.content))
    for call in close.calls:
        say(_row("  then the call", f"{call.name} {call.arguments}"))
    say(_row("  which is", f"not valid: {close.fault}" if close.fault else "valid", close.valid))


def _replay(server: Server, request: Request, model: str, arguments: argparse.Namespace, say: Say) -> tuple[int, Json]:
    level, template = _inspect(server, model, say)
    plugin = level is not None
    say(_row("route", request.route))
    failures = _captured_codes(request)
    if failures:
        say(_row("captured", ", ".join(failures), good=False))
    replayable, trials = Replayable(APIS[request.route], {**request.body, "model": model}), []
    for trial in replay(server, replayable, arguments.passes, arguments.tool):
        say(_tally(trial.label, trial.passes, trial.faults))
        trials.append(trial)
    known = Circumstances(_history_faults(request), template, bool(request.body.get("stream")), plugin, failures)
    diagnosis = diagnose(trials, known)
    heading = "Cannot tell." if diagnosis.cause == "unknown" else f"Cause: {diagnosis.cause.replace('_', ' ')}."
    say(f"\n{paint(heading, 'bold')} {printable(diagnosis.reason, keep='')}\n{printable(diagnosis.fix, keep='')}")
    return _CODE_OF_CAUSE.get(diagnosis.cause, FAULTY), {
        **asdict(diagnosis),
        "route": request.route,
        "level": level,
        "template": asdict(template),
        "trials": [asdict(trial) for trial in trials],
        "history": [asdict(finding) for finding in known.history_faults],
    }


def _captured_codes(request: Request) -> list[str]:
    """The capture's failures, and its runaways, which count as repairs."""
    reported = {problem["code"] for problem in request.captured_turn.problems} if request.captured_turn else set()
    return list(dict.fromkeys([*request.captured_failures, *(code for code in REPORTED_ONLY if code in reported)]))


def _history_faults(request: Request) -> list[CheckFinding]:
    return [] if request.refusal else list(check_history(request.messages, usable_toolset(request.tools)))


def _tally(label: str, passes: int, faults: list[ReplyFault]) -> str:
    if not faults:
        return _row(label, f"{passes} of {passes} clean", good=True)
    return _row(label, f"{count(len(faults), 'fault')} in {passes}: {faults[0].detail}", good=False)


def _row(label: str, text: str, good: bool | None = None) -> str:
    text = one_line(text, 500)
    if good is not None:
        text = paint(text, "green" if good else "red")
    return f"{label:<26} {text}"
