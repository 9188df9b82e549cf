import json

import pytest
import torch

from hermes_xml.cli import demo
from hermes_xml.cli.client.completion import Completion
from hermes_xml.cli.demo import kept_its_promises, print_report
from hermes_xml.cli.download import SMALL_MODEL, fetch_model
from hermes_xml.cli.main import main
from hermes_xml.cli.samples import drifted_call
from hermes_xml.grammar import render_call

pytestmark = pytest.mark.long


@pytest.fixture
def without_vllm(monkeypatch):
    monkeypatch.setattr(demo, "has_vllm", lambda: False)
    monkeypatch.setattr(demo, "DRIFT_PROMPTS", demo.DRIFT_PROMPTS[:1])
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
    drifted, request = report["requests"]
    assert ["<parameter minutes>" in drifted[mode]["text"] for mode in ("mask_off", "default")] == [True, False]
    assert drifted["mask_off"]["calls"] == drifted["default"]["calls"]
    assert [(each["code"], each["key"]) for each in request["types"]["overrides"]] == [("steered_value", "room")]
    assert json.loads(request["default"]["calls"][0]["arguments"])["room"] == "kitchenette"
    assert [call["name"] for call in request["strict"]["calls"]] == ["hermes_xml_refused"]
    print_report(report)
    shown = " ".join(capsys.readouterr().out.split())
    assert "1/1 at our default" in shown
    assert shown.index("seeded") < shown.index("<parameter minutes>") < shown.index("makes no such call")
    for broken in ({"default": request["types"]}, {"strict": request["default"]}):
        assert not kept_its_promises({"requests": [drifted, request | broken]})


def test_stocks_parser_reads_a_clean_call_and_loses_a_drifted_value():
    def read(text):
        attempt = demo.DemoAttempt(text, Completion(), 1)
        return json.loads(demo.as_stock_reads_it(attempt, fetch_model(SMALL_MODEL)).reply.calls[0].arguments)

    assert read(render_call("start_timer", {"minutes": 12})) == {"minutes": 12}
    assert read(drifted_call("start_timer", {"minutes": 12}, 0)) == {}


def test_a_masked_reply_with_no_valid_call_fails_the_demo(without_vllm, monkeypatch, capsys):
    monkeypatch.setattr(demo, "MAX_TOKENS", 3)
    assert main(["demo"]) == 1
    assert "0/1 at our default" in " ".join(capsys.readouterr().out.split())


def test_a_model_that_cannot_be_fetched_gets_a_message(capsys):
    assert main(["demo", "--model", "not/a/model name"]) == 2
    assert "cannot download the model not/a/model name" in capsys.readouterr().err
