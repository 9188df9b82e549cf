"""Tell the operator what the mask leaves out of a toolset, the first time that this process sees it."""

from collections.abc import Sequence
from threading import Lock

from cachetools import LRUCache

from hermes_xml.grammar import Relaxed, Toolset
from hermes_xml.grammar.rules.schema_location import OVER_BUDGET
from hermes_xml.server import metrics
from hermes_xml.server.log import listing, literal, logger

_seen: LRUCache[object, None] = LRUCache(1024)
_seen_lock = Lock()


def report_toolset(toolset: Toolset, relaxed: Sequence[Relaxed]) -> None:
    if not (relaxed or toolset.skipped) or not _is_new((toolset.digest, hash(tuple(relaxed)))):
        return
    if toolset.skipped:
        tools = [f"{literal(tool.name)} ({_escaped(tool.reason)})" for tool in toolset.skipped]
        logger.warning("hermes-xml: tools left out: %s", listing(tools))
    for entry in relaxed:
        metrics.RELAXED.labels(entry.keyword).inc()
    if costly := [entry for entry in relaxed if entry.keyword == OVER_BUDGET]:
        logger.warning(
            "hermes-xml: tools too costly to mask in full: %s. Send fewer tools, mark the ones that matter as strict, "
            "or set HERMES_XML_COST_LIMIT=0.",
            listing([f"{literal(entry.tool)} ({_escaped(entry.reason)})" for entry in costly]),
        )
    if keywords := [_describe(entry) for entry in relaxed if entry.keyword != OVER_BUDGET]:
        # No warning: the parser still checks these, and no setting would change it.
        logger.info("hermes-xml: keywords that the mask does not enforce: %s", listing(keywords))


def _is_new(key: object) -> bool:
    with _seen_lock:
        new = key not in _seen
        _seen[key] = None
    return new


def _describe(entry: Relaxed) -> str:
    return f"{entry.keyword} at {literal(entry.path)} of {literal(entry.tool)} ({_escaped(entry.reason)})"


def _escaped(text: str) -> str:
    return literal(text)[1:-1]
