"""From the trials of a replay to a cause and its fix.

One change can cure for another's reason: dropping the history or the other tools also shortens the reply and moves
the cached prefix. So the narrowest change that cures names the cause, and a cure counts only if the request as it is
still fails afterwards.
"""

from dataclasses import dataclass, replace
from typing import Literal

from hermes_xml.cli.client.faults import LOOP_MEANING, LOOP_REMEDY, REPORTED_ONLY, FaultKind, ReportedOnly
from hermes_xml.cli.findings import CheckFinding
from hermes_xml.cli.probe.inspection import TEMPLATE_FIX, TemplateFinding
from hermes_xml.cli.probe.replay import Change, Trial
from hermes_xml.parsing import CAUSES

RootCause = Literal[
    "schema", "ceiling", "loop", "history", "transport", "prefix_cache", "template", ReportedOnly, "none", "unknown"
]

_PROXY_FIX = (
    "Look at what stands between client and server. Turn off its response buffering, and raise its timeouts and size "
    "limits. Probe vLLM's own port to confirm."
)
_CEILING_FIX = "Raise max_tokens in the client, or have the model write large values in several calls."


@dataclass(frozen=True)
class Diagnosis:
    cause: RootCause
    reason: str
    fix: str = ""


_NO_CURE = Diagnosis(
    "unknown",
    "No single change cures it: {detail}.",
    "Run `hermes-xml probe` with no --request to see whether the mask is on, and `hermes-xml check` on the request.",
)
_ANOTHER_PARSER = Diagnosis(
    "unknown",
    "No single change cures it: {detail}. This server does not run hermes_xml, and other parsers lose arguments and "
    "calls when the model's markup drifts.",
    "Start it with the hermes_xml parsers, and probe again.",
)
_NEVER_FITS = Diagnosis(
    "schema",
    "Whatever else changes, {detail}.",
    "Say in the parameter's description what it takes, or loosen the schema. The agent should answer such a call "
    "with an error; if the tool has strict: true, the server refuses the call for it.",
)
_BY_LASTING_FAULT: dict[FaultKind, Diagnosis] = {
    "broken": Diagnosis("transport", "The exchange breaks off, streamed or not: {detail}.", _PROXY_FIX),
    "cut": Diagnosis(
        "ceiling",
        "Every reply is cut, whatever the request allows.",
        "Raise the server's --max-model-len, and any max_new_tokens in its generation config.",
    ),
    "misfit": _NEVER_FITS,
    "misshapen": _NEVER_FITS,
    "steered": Diagnosis(
        "schema",
        "Whatever else changes, {detail}: the call is valid, but may not be what the model meant.",
        "Widen the schema there, or say in its description what it takes. The default level, form, forces no key or "
        "value, but for a custom tool's own grammar, and only the name in a named tool_choice.",
    ),
    "undeclared": Diagnosis(
        "unknown",
        "Whatever else changes, the model calls a tool that the request does not offer: {detail}.",
        "Let the agent answer with an error. If the prompt mentions that tool, offer it or drop the mention.",
    ),
    "refused": Diagnosis(
        "unknown",
        "The server refuses the request, whatever is left out of it: {detail}.",
        "Fix what that message names. `hermes-xml check` on the request, with --template, may show more.",
    ),
}


@dataclass(frozen=True)
class Circumstances:
    """What is known of the request and the server, apart from the trials."""

    history_faults: list[CheckFinding]
    template: TemplateFinding
    streamed: bool
    plugin: bool
    captured_failures: list[str]


def diagnose(trials: list[Trial], known: Circumstances) -> Diagnosis:
    diagnosis = _by_trials(trials, known)
    if diagnosis.cause == "none" and known.captured_failures:
        return Diagnosis(
            "unknown",
            f"The capture holds {', '.join(known.captured_failures)}, but the replay shows no fault.",
            "`hermes-xml parse` on the capture shows what the model wrote then. If it samples, raise --passes. "
            "A reply of /v1/messages does not report its problems: the server's log does.",
        )
    return diagnosis


def _by_trials(trials: list[Trial], known: Circumstances) -> Diagnosis:
    original, *changes = trials
    if original.clean:
        return Diagnosis(
            "none",
            f"The request gave valid calls {original.passes} times out of {original.passes}.",
            "If it fails only now and then, raise --passes. If it fails only in your agent, probe the URL that the "
            "agent uses.",
        )
    for code in REPORTED_ONLY:
        if code == original.faults[0].kind:
            return Diagnosis(code, CAUSES[code].meaning, CAUSES[code].remedy)
    if original.faults[0].kind == "loop":
        return Diagnosis("loop", LOOP_MEANING, LOOP_REMEDY)
    cures = {trial.change: trial for trial in changes if trial.clean}
    if original.faults[0].kind == "prose" and not _may_have_lost_a_call(cures, known):
        return Diagnosis(
            "none",
            "Nothing in the replies is broken: the model chose to answer in words.",
            'If it must call a tool here, send tool_choice="required".',
        )
    if "control" in cures:
        return Diagnosis(
            "unknown", "The request stopped failing by itself, so no cure proves anything.", "Try a higher --passes."
        )
    return (
        _by_narrow_cure(original, cures, known.streamed)
        or _by_template(original, known.template)
        or _by_wide_cure(original, cures, known.history_faults)
        or _by_symptom(original, changes, known.plugin)
    )


def _may_have_lost_a_call(cures: dict[Change, Trial], known: Circumstances) -> bool:
    """Whether an answer in words is suspect. That a model calls once its history is dropped is no sign of it."""
    has_faulty_prompt = bool(known.history_faults) or known.template.state == "faulty"
    return has_faulty_prompt or "cache_salt" in cures or "stream" in cures


def _by_narrow_cure(original: Trial, cures: dict[Change, Trial], streamed: bool) -> Diagnosis | None:
    if "cache_salt" in cures:
        return Diagnosis(
            "prefix_cache",
            "The same prompt works with a fresh cache_salt, so the server's cached prefix is corrupt.",
            "Restart vLLM with --no-enable-prefix-caching, or with no speculative decoding.",
        )
    if "stream" in cures:
        reason = f"The request works with {cures['stream'].label}, and fails {'streamed' if streamed else 'without'}."
        if original.faults[0].kind == "broken":
            return Diagnosis("transport", reason, _PROXY_FIX)
        fix = "A proxy rewrites the reply, or the server's parser reads a stream differently. Probe vLLM's own port."
        return Diagnosis("transport", reason, fix)
    if "ceiling" in cures:
        fix = "Lower max_tokens: it does not fit the context." if original.faults[0].kind == "refused" else _CEILING_FIX
        return Diagnosis("ceiling", f"The request works with {cures['ceiling'].label}.", fix)
    return None


def _by_template(original: Trial, template: TemplateFinding) -> Diagnosis | None:
    """A template that asks for another format spoils what the model writes, whichever other change happens to help."""
    if template.state != "faulty" or original.faults[0].kind in ("broken", "refused", "server_error"):
        return None
    return Diagnosis("template", f"The served chat template is at fault: {template.evidence}.", TEMPLATE_FIX)


def _by_wide_cure(original: Trial, cures: dict[Change, Trial], history_faults: list[CheckFinding]) -> Diagnosis | None:
    if original.faults[0].kind == "broken":
        return None  # A shorter exchange may get through a faulty link, which says nothing against what was left out.
    if removed := cures.get("tool_removed"):
        reason = f"The server refuses the tool {removed.tool} by itself, and takes the request without it."
        return Diagnosis("schema", reason, "Fix or drop that tool. `hermes-xml check` on the request shows more.")
    if "history" in cures and history_faults:
        first = history_faults[0]
        return Diagnosis("history", "The request works with no history.", f"Fix {first.where}: {first.message}.")
    if "history" in cures and "tool_alone" in cures:
        reason = "It works with no history, and also with one tool alone: the prompt may just be too long."
        return Diagnosis("unknown", reason, "Shorten the history, or offer fewer tools.")
    if "history" in cures and original.faults[0].kind == "cut":
        reason = "The reply is cut unless the history is dropped: the history leaves it too little of the context."
        return Diagnosis("ceiling", reason, "Shorten the history, or raise the server's --max-model-len.")
    if "history" in cures:
        reason = "The request works with no history, though no message in it is malformed."
        return Diagnosis("history", reason, "Start a new conversation, or drop turns from the first bad call on.")
    if alone := cures.get("tool_alone"):
        fix = "Offer fewer tools, and look for one with a similar name or a format example: `hermes-xml check`."
        return Diagnosis("schema", f"{alone.tool} works alone, so another tool's definition misleads the model.", fix)
    return None


def _by_symptom(original: Trial, changes: list[Trial], plugin: bool) -> Diagnosis:
    """No change helps, so only a fault that stays the same throughout can name a cause."""
    first = original.faults[0]
    lasts = all(fault.kind == first.kind for trial in (original, *changes) for fault in trial.faults)
    if first.kind in ("misshapen", "markup", "not_json") and not plugin:
        diagnosis = _ANOTHER_PARSER
    else:
        diagnosis = _BY_LASTING_FAULT.get(first.kind, _NO_CURE) if lasts else _NO_CURE
    return replace(diagnosis, reason=diagnosis.reason.format(detail=first.detail))
