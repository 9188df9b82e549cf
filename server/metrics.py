"""Prometheus metrics, served on vLLM's /metrics. Every label's values come from a fixed set.

Only counters and histograms are used, because those add up across API server processes.
"""

from typing import get_args

from prometheus_client import Counter, Histogram

from hermes_xml.parsing import CAUSES
from hermes_xml.parsing.events import Outcome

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
for counter, labels in ((CALLS, get_args(Outcome)), (PROBLEMS, tuple(CAUSES)), (CACHE, ("hit", "miss"))):
    for label in labels:
        counter.labels(label)
