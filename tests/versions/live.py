"""The live tests that each version gets, all on one server."""

import pytest

from benchmarks.scripted import THREE_DRAFTS
from tests.live.test_reports import test_every_patch_is_in_place
from tests.live.test_scenarios import answers, test_scenario
from tests.servers import forked_server

__all__ = ["answers", "test_every_patch_is_in_place", "test_scenario"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It imports vLLM once in place of three times."""
    folder = tmp_path_factory.mktemp("server")
    metadata = folder / "quick_start-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: quick-start\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[vllm.general_plugins]\nquick = tests.versions.quick_start:register\n")
    variables = {"PYTHONPATH": str(folder), "VLLM_CACHE_ROOT": str(folder)}
    with forked_server(*THREE_DRAFTS, env=variables) as running:
        yield running


@pytest.fixture(scope="module")
def serving(server):
    return server
