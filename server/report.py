"""Tell the operator, by log and metrics, and the client what happened. Text from outside is logged as a literal."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from threading import Lock
from typing import Any

from cachetools import LRUCache

from hermes_xml.grammar import Relaxed, Toolset
from hermes_xml.parsing import CallEnd, Problem
from hermes_xml.server import compat, metrics
from hermes_xml.server.plan import Plan

logger = compat.logger.getChild("report")
logger.addHandler(logging.NullHandler())  # quiet in a program that uses the parsers and has set up no logging

_MOST_LISTED = 20
_OUTCOME_OF_UNFINISHED = {"cut_call": "cut", "unreadable_call": "failed"}

_seen_toolsets: LRUCache[object, None] = LRUCache(1024)
_seen_lock = Lock()


def report_turn(plan: Plan, calls: Sequence[CallEnd], problems: Sequence[Problem]) -> list[dict[str, Any]]:
    """Count and log one finished choice, and return its problems as the client gets them."""
    if plan.toolset is None:  # such a reply must look as it would without the plugin
        return []
    for call in calls:
        metrics.CALLS.labels(call.outcome).inc()
    for problem in problems:
        metrics.PROBLEMS.labels(problem.code).inc()
        if problem.code in _OUTCOME_OF_UNFINISHED:
            metrics.CALLS.labels(_OUTCOME_OF_UNFINISHED[problem.code]).inc()
    if not problems:
        return []
    # Failures come first, so that a long run of repairs cannot push one off the list.
    ranked = sorted(problems, key=lambda problem: problem.repaired)
    level = logging.INFO if ranked[0].repaired else logging.WARNING
    described = [_describe(problem, plan.options.log_values) for problem in ranked[:_MOST_LISTED]]
    logger.log(level, "hermes-xml: request %s: %s", _literal(plan.request_id), _listing(described, len(ranked)))
    return [{k: v for k, v in asdict(problem).items() if k != "found"} for problem in ranked[:_MOST_LISTED]]


def report_toolset(toolset: Toolset, relaxed: Sequence[Relaxed]) -> None:
    """Say what the mask leaves out, the first time that this process sees it."""
    if not (relaxed or toolset.skipped) or not _is_new((toolset.digest, hash(tuple(relaxed)))):
        return
    if toolset.skipped:
        tools = [f"{_literal(tool.name)} ({_escaped(tool.reason)})" for tool in toolset.skipped[:_MOST_LISTED]]
        logger.warning("hermes-xml: tools left out: %s", _listing(tools, len(toolset.skipped)))
    if relaxed:
        for entry in relaxed:
            metrics.RELAXED.labels(entry.keyword).inc()
        keywords = [
            f"{entry.keyword} at {_literal(entry.path)} of {_literal(entry.tool)} ({_escaped(entry.reason)})"
            for entry in relaxed[:_MOST_LISTED]
        ]
        logger.warning("hermes-xml: keywords that the mask does not enforce: %s", _listing(keywords, len(relaxed)))


def _is_new(key: object) -> bool:
    with _seen_lock:
        new = key not in _seen_toolsets
        _seen_toolsets[key] = None
    return new


def _describe(problem: Problem, with_value: bool) -> str:
    words = [f"{problem.code} ({'repaired' if problem.repaired else 'failed'}) at {problem.line}:{problem.column}"]
    for label, text in (("tool", problem.tool), ("key", problem.key), ("expected", problem.expected)):
        if text:
            words.append(f"{label}={_literal(text)}")
    if with_value:
        words.append(f"found={_literal(problem.found)}")
    return " ".join(words)


def _listing(shown: list[str], total: int) -> str:
    return "; ".join(shown) + (f"; and {total - len(shown)} more" if total > len(shown) else "")


def _literal(text: object) -> str:
    return repr(str(text)[:200])


def _escaped(text: str) -> str:
    return _literal(text)[1:-1]
