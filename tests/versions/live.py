"""The live tests that each version gets, all on one server. Leave out the second with `-k "not drafting_server"`."""

import pytest

from benchmarks.scripted import THREE_DRAFTS, scripted_server
from tests.live.test_reports import test_every_patch_is_in_place
from tests.live.test_scenarios import answers, test_scenario

__all__ = ["answers", "test_every_patch_is_in_place", "test_scenario"]


@pytest.fixture(scope="module")
def server():
    with scripted_server(*THREE_DRAFTS) as running:
        yield running
