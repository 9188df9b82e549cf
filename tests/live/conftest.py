import pytest

from benchmarks.scripted import THREE_DRAFTS, scripted_server


@pytest.fixture(scope="session")
def drafting_server():
    """Three draft tokens, and two API server processes."""
    with scripted_server(*THREE_DRAFTS, "--api-server-count", "2") as running:
        yield running
