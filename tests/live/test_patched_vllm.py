"""A server on which another plugin has changed vLLM before us."""

import pytest

from benchmarks.scripted import scripted_server
from tests.live.clients import ROUTES, ask, lines_with
from tests.live.scenarios import DRIFTED
from tests.samples import GOOD, GOOD_CALL, THOUGHT, call

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    metadata = tmp_path_factory.mktemp("plugins") / "other-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: other\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[vllm.general_plugins]\nother = tests.live.other_plugin:register\n")
    with scripted_server("--distributed-executor-backend", "mp", env={"PYTHONPATH": str(metadata.parent)}) as running:
        yield running


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_calls_are_masked_behind_wrappers_that_hide_their_signatures(patched, route, stream):
    texts = ["Hm.\n", "Hm.\n" + DRIFTED, "Hm.\n" + GOOD]
    got = ask(patched, texts, route, stream, choice="required")
    assert got.calls == [GOOD_CALL] and "drifted_opener" not in got.problems


def test_no_patch_is_taken_for_missing(patched):
    assert lines_with(patched, "is on")
    assert not [line for line in lines_with(patched, "hermes-xml:") if "ERROR" in line]


@pytest.mark.parametrize("route", ROUTES)
def test_a_budget_that_the_plan_never_saw_is_enforced(patched, route):
    got = ask(patched, ["One more thought.\n" * 9 + THOUGHT + GOOD], route)
    assert (got.reasoning.count("thought"), got.calls, got.problems) == (3, [GOOD_CALL], [])


@pytest.mark.parametrize("lead", ["Hm.\n", THOUGHT])
def test_that_budget_never_lands_in_an_argument(patched, lead):
    value = "Templates write <think> and then go on for much longer than the budget allows. " * 2 + "So."
    assert ask(patched, [lead + call("tide", port=value)]).calls == [("tide", {"port": value})]
