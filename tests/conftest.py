import os

import pytest

from benchmarks.scripted import scripted_server

# By default vLLM closes an idle connection after 5 s, just when a client may reuse it, and our clients never retry.
os.environ["VLLM_HTTP_TIMEOUT_KEEP_ALIVE"] = "3600"


@pytest.fixture(scope="session")
def server():
    """Real vLLM with the scripted model and the flags that the README gives."""
    with scripted_server() as running:
        yield running
