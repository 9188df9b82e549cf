"""Tell the operator, by log and metrics, and the client what went wrong in a turn."""

import logging
from dataclasses import asdict
from typing import Any

from hermes_xml.parsing import Problem
from hermes_xml.protocol.capture import Generation
from hermes_xml.server import metrics
from hermes_xml.server.capture.recorder import Recorder
from hermes_xml.server.log import MOST_LISTED, listing, literal, logger
from hermes_xml.server.reply.finished import FinishedTurn

PROBLEMS_FIELD = "hermes_xml_problems"

_MODEL_TEXT = ("found", "wanted")
_OUTCOME_OF_UNFINISHED = {"cut_call": "cut", "unreadable_call": "failed"}


def report_turn(turn: FinishedTurn, recorder: Recorder | None) -> None:
    """Count and log one finished choice."""
    problems = _ranked_problems(turn)
    for call in turn.reply.calls:
        metrics.CALLS.labels(call.outcome).inc()
    for problem in problems:
        metrics.PROBLEMS.labels(problem.code).inc()
        if problem.code in _OUTCOME_OF_UNFINISHED:
            metrics.CALLS.labels(_OUTCOME_OF_UNFINISHED[problem.code]).inc()
    path = recorder.save_turn(_generation(turn, problems)) if recorder and turn.plan.toolset is not None else None
    if problems:
        level = logging.INFO if problems[0].repaired else logging.WARNING
        described = listing([_describe(problem, turn) for problem in problems])
        saved = f" capture={str(path)!r}" if path else ""
        logger.log(level, "hermes-xml: request %s: %s%s", literal(turn.request_id), described, saved)


def _generation(turn: FinishedTurn, problems: list[Problem]) -> Generation:
    return Generation(
        output=turn.ending.text,
        finish_reason=turn.ending.finish_reason,
        cut=turn.ending.cut,
        level=turn.plan.turn.level,
        reasoning=turn.plan.turn.reasoning,
        split_reasoning=turn.plan.splitter == "plugin",
        max_calls=turn.plan.turn.max_calls,
        overrides=[override._asdict() for override in turn.overrides],
        problems=[asdict(problem) for problem in problems],
    )


def problems_for_client(turn: FinishedTurn) -> list[dict[str, Any]]:
    listed = []
    for problem in _ranked_problems(turn)[:MOST_LISTED]:
        entry = {key: value for key, value in asdict(problem).items() if key not in _MODEL_TEXT}
        if turn.plan.options.log_values and _is_override(problem):
            entry["wanted"] = problem.wanted
        listed.append(entry)
    return listed


def _ranked_problems(turn: FinishedTurn) -> list[Problem]:
    """Failures come first, so that a long run of repairs cannot push one off a list."""
    if turn.plan.toolset is None:  # such a reply must look as it would without the plugin
        return []
    return sorted(turn.reply.problems, key=lambda problem: problem.repaired)


def _is_override(problem: Problem) -> bool:
    return problem.code.startswith("steered_")


def _describe(problem: Problem, turn: FinishedTurn) -> str:
    words = [f"{problem.code} ({'repaired' if problem.repaired else 'failed'}) at {problem.line}:{problem.column}"]
    for label, text in (("tool", problem.tool), ("key", problem.key), ("expected", problem.expected)):
        if text:
            words.append(f"{label}={literal(text)}")
    ending = turn.ending
    if problem.code == "cut_call" and ending.finish_reason is not None:
        words.append(f"finish_reason={ending.finish_reason} tokens={ending.tokens} limit={ending.token_limit}")
    if turn.plan.options.log_values:
        words.append(f"found={literal(problem.found)}")
        if _is_override(problem):
            words.append(f"wanted={literal(problem.wanted)}")
    return " ".join(words)
