"""What the tests of drafts from the tools share."""

from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.versions import can_draft_from_tools

COUNT_PASSES = ("--per-request-spec-decode-metrics", "summary")
DFLASH_WIDTHS = (7, 15)

needs_drafts = pytest.mark.skipif(not can_draft_from_tools(), reason="drafts from the tools take vLLM 0.35")


def passes(reply):
    """The forward passes of a reply from a server with `COUNT_PASSES`: one for the prompt, and each that had drafts."""
    return 1 + reply.metrics["speculative_decoding"]["num_spec_steps"]


def metric(server, name):
    with urlopen(f"{server.url}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)
