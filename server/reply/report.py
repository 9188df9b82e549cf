"""Tell the operator, by log and metrics, and the client what went wrong in a turn."""

import asyncio
import logging
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import asdict
from typing import Any

from hermes_xml.parsing import Problem
from hermes_xml.protocol.capture import UNFINISHED, Generation
from hermes_xml.protocol.log_lines import CUT_OUTSIDE_CALL, reason_of
from hermes_xml.protocol.routes import Json, Route
from hermes_xml.server import metrics
from hermes_xml.server.capture.recorder import Recorder, Saving
from hermes_xml.server.log import MOST_LISTED, listing, literal, logger
from hermes_xml.server.reply.finished import FinishedTurn

PROBLEMS_FIELD = "hermes_xml_problems"

_MODEL_TEXT = ("found", "wanted")
_OUTCOME_OF_UNFINISHED = {"cut_call": "cut", "unreadable_call": "failed"}
_MOST_SECONDS_FOR_DISK = 2


class Reporter:
    """Counts, logs and captures what becomes of one request, unless that is one of our own commands'."""

    def __init__(self, recorder: Recorder | None = None, is_probe: bool = False) -> None:
        self.recorder = recorder
        self.is_probe = is_probe
        self.turns: list[FinishedTurn] = []
        self._pending_lines: list[Future[None]] = []

    def report_turn(self, turn: FinishedTurn) -> None:
        self.turns.append(turn)
        if self.is_probe or turn.plan.toolset is None:
            return
        problems = _ranked_problems(turn)
        _count(turn, problems)
        entries = [_describe(problem, turn) for problem in problems]
        is_cut = turn.ending.finish_reason in UNFINISHED and turn.kind_of_ending != "cut_in_call"
        if is_cut:
            entries.insert(0, f"{CUT_OUTSIDE_CALL} ending={turn.kind_of_ending} {_describe_cut(turn)}")
        if entries:
            level = logging.WARNING if is_cut or not problems[0].repaired else logging.INFO
            line = f"request {literal(turn.request_id)}: {listing(entries)} level={turn.plan.turn.level}"
            line += " refuse_steered=1" if turn.plan.options.refuse_steered else ""
            self._log(level, line, self.recorder.save_turn(_generation(turn, problems)) if self.recorder else None)

    def report_refusal(self, route: Route, status: int, message: str) -> None:
        if self.is_probe:
            return
        metrics.REFUSALS.labels(route).inc()
        line = f"{route} refused a request with {status}: reason={reason_of(message)!r}"
        self._log(logging.WARNING, line, self.recorder.save_refusal(status, message) if self.recorder else None)

    async def wait_for_captures(self) -> None:
        """vLLM may kill an API server as soon as its replies are out, and with it the captures that are pending."""
        pending, self._pending_lines = self._pending_lines, []
        if pending:
            await asyncio.wait([asyncio.wrap_future(each) for each in pending], timeout=_MOST_SECONDS_FOR_DISK)

    def _log(self, level: int, line: str, saving: Saving | None) -> None:
        """A line that names a capture waits for it, so that the log never names a file that was not written."""
        written: Future[None] = Future()

        def write(saved: Saving | None) -> None:
            path = saved.result() if saved else None
            logger.log(level, "hermes-xml: %s%s", line, f" capture={str(path)!r}" if path else "")
            written.set_result(None)

        if saving is None:
            write(None)
        else:
            saving.add_done_callback(write)
            self._pending_lines.append(written)


def _count(turn: FinishedTurn, problems: list[Problem]) -> None:
    metrics.TURNS.labels(turn.kind_of_ending).inc()
    for call in turn.reply.calls:
        metrics.CALLS.labels(call.outcome).inc()
    metrics.CALLS.labels("failed").inc(sum(call.cause != "cut_call" for call in turn.reply.refused))
    for problem in problems:
        metrics.PROBLEMS.labels(problem.code).inc()
        if problem.code in _OUTCOME_OF_UNFINISHED:
            metrics.CALLS.labels(_OUTCOME_OF_UNFINISHED[problem.code]).inc()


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
        refuse_steered=turn.plan.options.refuse_steered,
    )


def problems_for_client(turn: FinishedTurn) -> list[dict[str, Any]]:
    listed = []
    for problem in _ranked_problems(turn)[:MOST_LISTED]:
        entry = {key: value for key, value in asdict(problem).items() if key not in _MODEL_TEXT}
        entry["call_id"] = None if problem.call_index is None else turn.call_ids[problem.call_index]
        if turn.plan.options.log_values and _is_override(problem):
            entry["wanted"] = problem.wanted
        listed.append(entry)
    return listed


def problems_field(turns: Iterable[FinishedTurn]) -> Json:
    """What a reply with one list for all of its turns gains: nothing, if they had no problem."""
    problems = [problem for turn in turns for problem in problems_for_client(turn)]
    return {PROBLEMS_FIELD: problems} if problems else {}


def _ranked_problems(turn: FinishedTurn) -> list[Problem]:
    """Failures come first, so that a long run of repairs cannot push one off a list."""
    if turn.plan.toolset is None:  # such a reply must look as it would without the plugin
        return []
    return sorted(turn.reply.problems, key=lambda problem: problem.repaired)


def _is_override(problem: Problem) -> bool:
    return problem.code.startswith("steered_")


def _describe_cut(turn: FinishedTurn) -> str:
    ending = turn.ending
    return f"finish_reason={ending.finish_reason} tokens={ending.tokens} limit={ending.token_limit}"


def _describe(problem: Problem, turn: FinishedTurn) -> str:
    words = [f"{problem.code} ({'repaired' if problem.repaired else 'failed'}) at {problem.line}:{problem.column}"]
    for label, text in (("tool", problem.tool), ("key", problem.key), ("expected", problem.expected)):
        if text:
            words.append(f"{label}={literal(text)}")
    if problem.call_index is not None:
        words.append(f"call={problem.call_index} call_id={turn.call_ids[problem.call_index]}")
    if problem.code == "cut_call" and turn.ending.finish_reason is not None:
        words.append(_describe_cut(turn))
    if turn.plan.options.log_values:
        words.append(f"found={literal(problem.found)}")
        if _is_override(problem):
            words.append(f"wanted={literal(problem.wanted)}")
    return " ".join(words)
