"""Tell the operator, by log and metrics, and the client what went wrong in a turn."""

import asyncio
import json
import logging
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import asdict

from hermes_xml.parsing import Problem
from hermes_xml.protocol.capture import UNFINISHED, Generation
from hermes_xml.protocol.log_lines import MARK, REFUSAL_EVENT, TURN_EVENT, reason_of
from hermes_xml.protocol.routes import Json, Route
from hermes_xml.server.api import metrics
from hermes_xml.server.api.capture import Recorder, Saving
from hermes_xml.server.api.turn import FinishedTurn
from hermes_xml.server.log import MOST_LISTED, logger

PROBLEMS_FIELD = "hermes_xml_problems"
FORCED_TOKENS_FIELD = "hermes_xml_forced_token_indices"

_MODEL_TEXT = ("found", "wanted")
_OUTCOME_OF_UNFINISHED = {"cut_call": "cut", "unreadable_call": "failed"}
_LEFT_OUT = {"code": "left_out", "repaired": False, "offset": 0, "line": 1, "column": 1}
_LEFT_OUT |= dict.fromkeys(("tool", "key", "call_index", "call_id"))
"""Only the client is told. It is no fault of the turn's, and comes again with each turn of its conversation."""
_LONGEST_TEXT = 200
_MOST_SECONDS_FOR_DISK = 2


class Reporter:
    """Counts, logs and captures what becomes of one request, unless that is one of our own commands'."""

    def __init__(self, recorder: Recorder | None = None, is_probe: bool = False) -> None:
        self.recorder = recorder
        self.is_probe = is_probe
        self.is_prefill_only = False
        """Another server writes the turn, and this one stops after a token."""
        self.turns: list[FinishedTurn] = []
        self._pending_lines: list[Future[None]] = []

    def report_turn(self, turn: FinishedTurn) -> None:
        self.turns.append(turn)
        if self.is_probe or self.is_prefill_only or turn.plan.toolset is None:
            return
        problems = _ranked_problems(turn)
        _count(turn, problems)
        is_cut = turn.ending.finish_reason in UNFINISHED
        if not (problems or is_cut):  # This line gives a report its total of turns.
            self._log(logging.INFO, {"event": TURN_EVENT, "ending": turn.kind_of_ending}, None)
            return
        level = logging.WARNING if is_cut or not problems[0].repaired else logging.INFO
        saving = self.recorder.save_turn(_generation(turn, problems)) if self.recorder else None
        self._log(level, _turn_event(turn, problems), saving)

    def report_rejection(self, route: Route, status: int, message: str) -> None:
        if self.is_probe:
            return
        metrics.REJECTIONS.labels(route).inc()
        event = {"event": REFUSAL_EVENT, "route": route, "status": status, "reason": reason_of(message)}
        self._log(logging.WARNING, event, self.recorder.save_rejection(status, message) if self.recorder else None)

    async def wait_for_captures(self) -> None:
        """vLLM may kill an API server as soon as its replies are out, and with it the captures that are pending."""
        pending, self._pending_lines = self._pending_lines, []
        if pending:
            await asyncio.wait([asyncio.wrap_future(each) for each in pending], timeout=_MOST_SECONDS_FOR_DISK)

    def _log(self, level: int, event: Json, saving: Saving | None) -> None:
        """A line that names a capture waits for it, so that the log never names a file that was not written."""
        written: Future[None] = Future()

        def write(saved: Saving | None) -> None:
            path = saved.result() if saved else None
            logger.log(level, "%s%s", MARK, json.dumps({**event, "capture": str(path)} if path else event))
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


def problems_for_client(turn: FinishedTurn) -> list[Json]:
    listed = []
    for problem in _ranked_problems(turn)[:MOST_LISTED]:
        entry = {key: value for key, value in asdict(problem).items() if key not in _MODEL_TEXT}
        entry["call_id"] = None if problem.call_index is None else turn.call_ids[problem.call_index]
        if turn.plan.options.log_values and _is_override(problem):
            entry["wanted"] = problem.wanted
        listed.append(entry)
    return [*listed, *({**_LEFT_OUT, "expected": note} for note in turn.plan.left_out[:MOST_LISTED])]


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


def _turn_event(turn: FinishedTurn, problems: list[Problem]) -> Json:
    event = {
        "event": TURN_EVENT,
        "ending": turn.kind_of_ending,
        "request": turn.request_id,
        "level": turn.plan.turn.level,
        "refuse_steered": turn.plan.options.refuse_steered or None,
        "finish_reason": turn.ending.finish_reason,
        "tokens": turn.ending.tokens,
        "limit": turn.ending.token_limit,
        "problems": [_logged(problem, turn) for problem in problems[:MOST_LISTED]],
        "more_problems": len(problems[MOST_LISTED:]) or None,
    }
    return _brief(event)


def _logged(problem: Problem, turn: FinishedTurn) -> Json:
    """By default the only texts are names that the tools declare. `expected` may quote an enum, or a model's key."""
    entry: Json = {"code": problem.code, "repaired": problem.repaired, "line": problem.line, "column": problem.column}
    if problem.call_index is not None:
        entry |= {"call_index": problem.call_index, "call_id": turn.call_ids[problem.call_index]}
    toolset = turn.plan.toolset
    if turn.plan.options.log_values:
        entry |= {"tool": problem.tool, "key": problem.key, "expected": problem.expected, "found": problem.found}
        entry["wanted"] = problem.wanted if _is_override(problem) else None
    elif toolset and (signature := toolset.signatures.get(problem.tool or "")):
        entry |= {"tool": problem.tool, "key": problem.key if problem.key in signature.keys else None}
    elif toolset and any(problem.tool == skipped.name for skipped in toolset.skipped):
        entry["tool"] = problem.tool
    return _brief(entry)


def _brief(fields: Json) -> Json:
    known = {name: value for name, value in fields.items() if value is not None}
    return {name: value[:_LONGEST_TEXT] if isinstance(value, str) else value for name, value in known.items()}
