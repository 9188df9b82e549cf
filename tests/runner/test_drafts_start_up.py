"""Start-up refuses drafts from the tools where they cannot work, and leaves other servers alone."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.scripted import write_model
from benchmarks.versions import can_draft_from_tools
from hermes_xml.cli.launch import cpu_environment
from hermes_xml.server.drafts import OVER_MTP, SCHEDULER
from tests.runner.drafting import needs_drafts

pytestmark = pytest.mark.long


def case(environment=(), scheduling=(), **speculation):
    speculation = {"method": "hermes_xml", "num_speculative_tokens": 3, **speculation}
    return {"speculative_config": speculation, **dict(scheduling)}, dict(environment)


CASES = {
    "not asked for": case(method="ngram_gpu", prompt_lookup_max=3),  # First, while nothing else is loaded.
    "asked for": case(),
    "probabilistic": case(draft_sample_method="probabilistic"),
    "lossy": case(rejection_sample_method="synthetic", synthetic_acceptance_length=2),
    "no width": ({"speculative_config": {"method": "hermes_xml"}}, {}),
    "synchronous": case(scheduling={"async_scheduling": False}),
    "other scheduler": case(scheduling={"scheduler_cls": "vllm.v1.core.sched.scheduler.Scheduler"}),
    "switch with no head": ({}, {OVER_MTP: "1"}),
    "bad switch": ({}, {OVER_MTP: "maybe"}),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    model = tmp_path_factory.mktemp("model")
    write_model(model, "small")
    command = [sys.executable, str(Path(__file__).with_name("configure.py")), str(model), json.dumps(CASES)]
    ended = subprocess.run(command, env=cpu_environment(), capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout.splitlines()[-1])


def test_a_server_that_does_not_ask_keeps_its_scheduler_and_loads_no_more(outcomes):
    assert outcomes["not asked for"].endswith("scheduler None, with nothing")


@needs_drafts
def test_the_method_is_suffix_with_our_scheduler(outcomes):
    assert outcomes["asked for"].startswith(f"suffix drafts, scheduler {SCHEDULER}")


@needs_drafts
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("probabilistic", "would bias the output"),
        ("lossy", "accepts drafts that the model would not have written"),
        ("no width", 'needs "num_speculative_tokens"'),
        ("synchronous", "--async-scheduling"),
        ("other scheduler", "a scheduler of its own"),
        ("switch with no head", f'{OVER_MTP} needs "method": "mtp"'),
        ("bad switch", f"{OVER_MTP} must be one of"),
    ],
)
def test_a_refusal_says_why(outcomes, name, cause):
    assert outcomes[name].startswith("refused") and cause in outcomes[name]


@pytest.mark.skipif(can_draft_from_tools(), reason="this vLLM can take them")
@pytest.mark.parametrize("name", ["asked for", "switch with no head"])
def test_an_older_vllm_refuses_and_names_the_version(outcomes, name):
    assert outcomes[name].startswith("refused") and "it takes vLLM 0.35" in outcomes[name]
