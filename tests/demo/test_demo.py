import json

import pytest
import torch

from hermes_xml.cli import launch
from hermes_xml.cli.demo import command, engines
from hermes_xml.cli.demo.report import print_report
from hermes_xml.cli.main import main
from tests.surface.commands import demo_report
from tests.surface.facts import losses, released


@pytest.fixture
def without_vllm(monkeypatch):
    monkeypatch.setattr(launch, "has_vllm", lambda: False)
    monkeypatch.setattr(command, "PROMPTS", ["Switch the kitchenette light on."])
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # On a busy machine torch's threads mostly wait for each other.
    yield
    torch.set_num_threads(threads)


def test_without_vllm_the_demo_says_so_and_still_masks(without_vllm, capsys):
    assert main(["demo", "--json"]) == 0
    output = capsys.readouterr()
    report = json.loads(output.out)
    assert "vLLM is not installed" in output.err
    assert report["engine"] == "transformers"
    assert [report["requests"][0][mode]["valid"] for mode in ("mask_off", "mask_on")] == [False, True]
    request = report["requests"][0]
    assert [(each["code"], each["key"]) for each in request["mask_on"]["overrides"]] == [("steered_value", "room")]
    assert request["mask_form"]["calls"] == request["mask_off"]["calls"]
    assert losses(released("demo_report"), demo_report(report)) == []
    print_report(report)
    shown = capsys.readouterr().out
    assert "0/1 with it on" in shown
    assert "In 1 of 1 the level types overrode the model" in shown


def test_a_masked_reply_with_no_valid_call_fails_the_demo(without_vllm, monkeypatch, capsys):
    monkeypatch.setattr(engines, "MAX_TOKENS", 3)
    assert main(["demo"]) == 1
    assert "0/1 with it on" in capsys.readouterr().out


def test_a_model_that_cannot_be_fetched_gets_a_message(capsys):
    assert main(["demo", "--model", "not/a/model name"]) == 2
    assert "cannot download the model not/a/model name" in capsys.readouterr().err
