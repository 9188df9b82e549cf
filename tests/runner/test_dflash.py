"""DFlash's wide drafts change nothing that the model writes, or that a client is told. The reference has no drafts."""

from typing import NamedTuple

import pytest

from benchmarks.real_runner import dflash_server, real_server
from benchmarks.scripted import load_tokenizer
from benchmarks.versions import vllm_before
from tests.runner.drafting import COUNT_PASSES, DFLASH_WIDTHS, metric
from tests.runner.turns import calls_of, forced_turn, send_at_once, tokens_of
from tests.samples import tool

pytestmark = [pytest.mark.long, pytest.mark.skipif(vllm_before("0.36"), reason="the tiny drafter takes vLLM 0.36")]

FORK = {"VLLM_WORKER_MULTIPROC_METHOD": "fork"}  # Each server then imports vLLM once.
(LINE_BREAK,) = load_tokenizer("small").encode("\n").ids
THINK_CLOSE = load_tokenizer("small").token_to_id("</think>")
PICK = tool("p", {"n": {"type": "string", "enum": ["ant", "bee"]}}, ["n"])
SAY = tool("s", {"s": {"type": "string"}}, ["s"])
BLOCK_SIZE = 48
BUDGET = 27


class Run(NamedTuple):
    width: int
    replies: dict
    preemptions: float


def biased_turn(prompt, offered, bias, thinks):
    """The drafter proposes line breaks. The more `bias` they get, the longer are the runs that the model accepts."""
    turn = forced_turn(prompt, [offered])
    if thinks:
        turn["extra_body"] |= {"chat_template_kwargs": {"enable_thinking": True}, "thinking_token_budget": BUDGET}
    return turn | {"logit_bias": {LINE_BREAK: bias}, "max_tokens": 90 if thinks else 64}


TURNS = {
    "line breaks": biased_turn("Pick one. " * 2, PICK, bias=100, thinks=True),
    # Any fault in the model's state or cache would change its noise.
    "noise in the reasoning": biased_turn("Pick two. " * 2, PICK, bias=5, thinks=True),
    "noise in a value": biased_turn("Say anything, please.", SAY, bias=4, thinks=False),
}


def tight_cache(drafts):
    """Room for two blocks of each turn, in the model and in the drafter. Each needs a third before it ends."""
    states = 1 + drafts
    blocks = len(TURNS) * (states + 2 * 2) + 1  # vLLM keeps one back
    sizes = {"--block-size": BLOCK_SIZE, "--max-model-len": 4 * BLOCK_SIZE, "--num-gpu-blocks-override": blocks}
    return [*(f"{flag}={size}" for flag, size in sizes.items()), "--no-enable-prefix-caching"]


def replies_of(server):
    return dict(zip(TURNS, send_at_once(server, TURNS.values()), strict=True))


def problems_of(reply):
    problems = getattr(reply.choices[0].message, "hermes_xml_problems", [])
    return [(problem["code"], problem["offset"]) for problem in problems]


@pytest.fixture(scope="module")
def reference():
    with real_server("tiny", env=FORK) as server:
        return replies_of(server)


@pytest.fixture(scope="module", params=DFLASH_WIDTHS)
def drafted(request):
    """The turns are served together, once for each number of drafts."""
    with dflash_server(request.param, *COUNT_PASSES, *tight_cache(request.param), env=FORK) as server:
        replies = replies_of(server)
        assert "Traceback" not in server.log_path.read_text()
        return Run(request.param, replies, metric(server, "vllm:num_preemptions_total"))


def test_the_tokens_are_the_same_across_a_preemption(reference, drafted):
    assert drafted.preemptions > 0
    for name, reply in drafted.replies.items():
        assert tokens_of(reply) == tokens_of(reference[name]), name


def test_steps_accept_none_some_and_all_of_their_drafts(drafted):
    for name, reply in drafted.replies.items():
        assert reply.metrics["speculative_decoding"]["num_draft_tokens"] > 10 * drafted.width, name
    none, *some, whole = drafted.replies["line breaks"].metrics["speculative_decoding"]["acceptance_histogram"]
    assert len(some) == drafted.width - 1
    assert none and sum(some) and whole


def test_the_reasoning_is_closed_among_drafts_that_the_model_would_accept(drafted):
    reasoning = [LINE_BREAK] * (BUDGET - 1)  # The prompt has the first one.
    assert tokens_of(drafted.replies["line breaks"])[:BUDGET] == [*reasoning, THINK_CLOSE]


def test_a_call_arrives_with_the_same_overrides(reference, drafted):
    reply = drafted.replies["line breaks"]
    assert calls_of(reply) in ([("p", {"n": "ant"})], [("p", {"n": "bee"})])
    assert "steered_value" in dict(problems_of(reply))
    for name, reply in drafted.replies.items():
        assert problems_of(reply) == problems_of(reference[name]), name
