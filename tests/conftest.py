import pytest

from benchmarks.scripted import scripted_server


@pytest.fixture(scope="session")
def server():
    """Real vLLM with the scripted model and the flags that the README gives."""
    with scripted_server() as running:
        yield running
