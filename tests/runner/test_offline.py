"""`hermes_xml.server.offline.chat`, with SmolLM2 on vLLM's real model runner."""

import json
import subprocess
import sys

import pytest

from benchmarks.real_runner import real_runner_environment
from hermes_xml.cli.download import SMALL_MODEL, fetch_model
from hermes_xml.cli.launch import cpu_environment

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("offline")
    command = [sys.executable, "-m", "tests.runner.offline_program", fetch_model(SMALL_MODEL), folder / "results"]
    subprocess.run(command, env=cpu_environment(real_runner_environment(folder)), check=True, timeout=1800)
    return json.loads((folder / "results").read_text())


def test_replies_are_masked_in_their_markup_alone(results):
    drifted, kitchenette = results["masked"]
    assert drifted["calls"] == [["start_timer", {"minutes": 12}]]
    assert drifted["problems"] == [["steered_markup", "minutes"]]
    assert kitchenette["calls"] == [["switch_light", {"room": "kitchenette", "on": True}]]
    assert kitchenette["problems"] == [["invalid_value", "room"]]


def test_a_requests_settings_come_from_extra_args(results):
    (reply,) = results["refused"]
    assert (reply["calls"], reply["refused"]) == ([], ["steered_value"])


def test_each_choice_of_a_cut_turn_says_so_and_has_no_call(results):
    seen = [(reply["calls"], reply["problems"][0][0], reply["finish_reason"]) for reply in results["cut"]]
    assert seen == [([], "cut_call", "length")] * 2


def test_bad_input_is_named(results):
    assert "conversation 0" in results["unknown_tool"] and "tool_choice" in results["unknown_tool"]
    assert "a list of messages" in results["not_a_list"]
