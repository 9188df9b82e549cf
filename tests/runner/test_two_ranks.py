"""As the recipe for two cards runs: tensor parallelism, MTP, float16 and vLLM's warm-up. One server serves all."""

import pytest

from benchmarks.real_runner import MTP, WARM_UP, real_server
from benchmarks.scripted import load_tokenizer
from benchmarks.versions import can_draft_from_tools
from hermes_xml.server.drafts import OVER_MTP
from tests.runner.drafting import COUNT_PASSES, metric, needs_drafts, passes
from tests.runner.turns import calls_of, forced_turn, send_at_once, tokens_of
from tests.samples import tool

pytestmark = pytest.mark.long

BUDGET = 3
MEMBERS = ["ant", "bee", "cow"]


def turn_for(name, **xargs):
    return forced_turn("Pick one.", [tool(name, {"n": {"type": "string", "enum": MEMBERS}}, ["n"])], **xargs)


@pytest.fixture(scope="module")
def server():
    flags = ("--tensor-parallel-size", "2", "--disable-custom-all-reduce", "--dtype", "float16", "--max-num-seqs", "2")
    environment = {WARM_UP: "1"}
    if can_draft_from_tools():
        flags, environment = (*flags, *COUNT_PASSES), environment | {OVER_MTP: "1"}
    with real_server("tiny", *flags, *MTP, env=environment) as running:
        assert "Worker_TP1" in running.log_path.read_text()
        yield running


@pytest.fixture(scope="module")
def replies(server):
    """Two turns that share their steps, by their tool's name. `a` has only the head's drafts, and `b` reasons first."""
    thinking = turn_for("b")
    thinking["extra_body"] |= {"chat_template_kwargs": {"enable_thinking": True}, "thinking_token_budget": BUDGET}
    return dict(zip("ab", send_at_once(server, [turn_for("a", hermes_xml_drafts=0), thinking]), strict=True))


@pytest.mark.parametrize("name", "ab")
def test_each_turn_is_held_to_its_own_mask(replies, name):
    assert calls_of(replies[name]) in [[(name, {"n": member})] for member in MEMBERS]
    assert replies[name].choices[0].finish_reason == "tool_calls"


@pytest.mark.parametrize("name", "ab")
def test_an_override_is_reported_once(replies, name):
    problems = replies[name].choices[0].message.hermes_xml_problems
    assert [problem["key"] for problem in problems if problem["code"] == "steered_value"] == ["n"]


def test_the_mask_closes_the_reasoning(replies):
    """The closer may wait for the end of a character, and takes a line of its own."""
    closed_at = tokens_of(replies["b"]).index(load_tokenizer("small").token_to_id("</think>"))
    assert BUDGET - 1 <= closed_at <= BUDGET + 4


def test_the_head_drafts_under_the_mask(server, replies):
    assert metric(server, "vllm:spec_decode_num_draft_tokens_total") > 0


@needs_drafts
def test_drafts_from_the_tools_give_the_same_tokens_in_fewer_passes(server, replies):
    (drafted,) = send_at_once(server, [turn_for("a")])
    assert tokens_of(drafted) == tokens_of(replies["a"])
    assert passes(drafted) < 0.7 * passes(replies["a"])
