"""Servers on vLLM's real model runner. A step takes a fifth of a second or more, so keep turns few and short."""

import pytest

from benchmarks.real_runner import MTP, real_server
from benchmarks.versions import can_draft_from_tools
from hermes_xml.cli.launch import TOOL_DRAFTS
from tests.runner.drafting import COUNT_PASSES


@pytest.fixture(scope="session")
def small_server():
    """SmolLM2, with drafts from the tools where vLLM can. Only the first demo turn pays for the whole prompt."""
    drafts = (*TOOL_DRAFTS, *COUNT_PASSES) if can_draft_from_tools() else ()
    with real_server("small", "--enable-prefix-caching", *drafts) as running:
        yield running


@pytest.fixture(scope="session")
def mtp_server():
    """The tiny Qwen3.5 with three drafts from its head. For tests that are marked `long`."""
    with real_server("tiny", *MTP) as running:
        yield running
