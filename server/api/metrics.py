"""Prometheus metrics, served on vLLM's /metrics. Every label's values come from a fixed set.

Only counters and histograms are used, because those add up across API server processes.
"""

from typing import Literal, get_args

from prometheus_client import Counter, Histogram

from hermes_xml.parsing import CAUSES
from hermes_xml.parsing.events import Outcome
from hermes_xml.protocol.routes import ROUTES

Ending = Literal["call", "answer", "empty", "cut_in_call", "cut_in_reasoning", "cut_in_answer", "error"]

TURNS = Counter("hermes_xml_turns", "Turns with tools, by how they ended.", ["ending"])
REJECTIONS = Counter("hermes_xml_refused_requests", "Requests that got an error status, by route.", ["route"])
CALLS = Counter("hermes_xml_calls", "Tool calls, by outcome.", ["outcome"])
PROBLEMS = Counter("hermes_xml_problems", "Repairs and failures in the model's output, by cause.", ["cause"])
RELAXED = Counter("hermes_xml_relaxed_keywords", "Schema keywords that a new toolset's mask omits.", ["keyword"])
CACHE = Counter("hermes_xml_grammar_cache", "Masked requests, by whether the grammar was cached.", ["result"])
BUILD_SECONDS = Histogram(
    "hermes_xml_grammar_build_seconds",
    "Time to write a grammar that was not cached. The engine compiles it afterwards.",
    buckets=(0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10),
)

# A series that starts at zero shows its first event in rate().
_LABELS = {
    TURNS: get_args(Ending),
    REJECTIONS: tuple(ROUTES),
    CALLS: get_args(Outcome),
    PROBLEMS: tuple(CAUSES),
    CACHE: ("hit", "miss"),
}
for counter, labels in _LABELS.items():
    for label in labels:
        counter.labels(label)
