import os

import pytest
from hypothesis.internal.conjecture import providers

from benchmarks.scripted import scripted_server

# By default vLLM closes an idle connection after 5 s, just when a client may reuse it, and our clients never retry.
os.environ["VLLM_HTTP_TIMEOUT_KEEP_ALIVE"] = "3600"

# Hypothesis draws on the literals of whichever modules are loaded, so a seed alone would not fix a test's examples.
providers._get_local_constants = lambda: providers._local_constants

COSTLY_SERVERS = {
    "drafting_server": "scripted",
    "agents_server": "probe",
    "small_server": "real runner",
    "mtp_server": "real runner",
}
"""Fixtures that several files share, each with the group of tests that uses it."""


@pytest.fixture(scope="session")
def server():
    """Real vLLM with the scripted model and the flags that the README gives."""
    with scripted_server() as running:
        yield running


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests of each costly server as long, and keep those that share a fixture in one process."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        fixtures = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
        group = next((group for name, group in COSTLY_SERVERS.items() if name in fixtures), None)
        if group:
            item.add_marker("long")
        elif "server" in fixtures and not item.get_closest_marker("long"):
            group = "scripted"
        item.add_marker(pytest.mark.xdist_group(group or f"{item.path.parent.name}.{item.path.stem}"))
