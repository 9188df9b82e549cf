import pytest

from benchmarks.scripted import THREE_DRAFTS, scripted_server
from benchmarks.versions import vllm_before


@pytest.fixture(scope="session")
def drafting_server():
    """Three draft tokens, two API server processes, and the routes that render and generate apart."""
    scale_out = () if vllm_before("0.30") else ("--enable-scale-out",)
    with scripted_server(*THREE_DRAFTS, "--api-server-count", "2", *scale_out) as running:
        yield running
