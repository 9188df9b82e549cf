"""Servers on vLLM's real model runner. A step takes a fifth of a second or more, so keep turns few and short."""

import pytest

from benchmarks.real_runner import MTP, real_server


@pytest.fixture(scope="session")
def small_server():
    """SmolLM2, with the prefix cache: only the first of the demo's conversations pays for the whole prompt."""
    with real_server("small", "--enable-prefix-caching") as running:
        yield running


@pytest.fixture(scope="session")
def mtp_server():
    """The tiny Qwen3.5 with three drafts from its head. For tests that are marked `long`."""
    with real_server("tiny", *MTP) as running:
        yield running
