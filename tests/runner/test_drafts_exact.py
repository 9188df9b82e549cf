"""Drafts from the tools change nothing that the model writes. The reference is a server with no speculation at all."""

import functools
import json
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from benchmarks.real_runner import MTP, real_server
from benchmarks.scripted import load_tokenizer
from hermes_xml.cli.launch import TOOL_DRAFTS
from hermes_xml.server.drafts import OVER_MTP
from tests.runner.drafting import COUNT_PASSES, metric, needs_drafts, passes
from tests.runner.turns import PROMPTS, demo_turn, forced_turn, send, send_at_once, tokens_of
from tests.samples import tool

pytestmark = [pytest.mark.long, needs_drafts]
# Its recurrent state is the harder case, and its steps are cheaper.
tiny_only = pytest.mark.parametrize("model", ["tiny"], indirect=True)

# The tiny model fills a free string with noise, which any fault in its state would change.
SAY = [tool("say", {"s": {"type": "string"}}, ["s"])]
TURNS = {
    "small": [
        demo_turn(prompt, hermes_xml_constrain=level)
        for prompt, level in zip(PROMPTS, ("types", "off", "schema", "form"), strict=True)
    ],
    # Each prompt nearly fills three blocks of the cache.
    "tiny": [
        {**forced_turn("Say it. " * 8, SAY), "max_tokens": 50},
        {**forced_turn("Tell me." * 8, SAY, hermes_xml_constrain="form"), "max_tokens": 50},
        forced_turn("Pick it." * 8),
        {**forced_turn("Ramble. " * 8, hermes_xml_constrain="off"), "max_tokens": 16},
    ],
}

# Without the corpus of earlier replies, the tiny model's drafts do not depend on the order of the tests.
NO_CORPUS = json.dumps({**json.loads(TOOL_DRAFTS[1]), "suffix_decoding_corpus_tokens": 0})
DRAFTS = {"small": TOOL_DRAFTS, "tiny": (TOOL_DRAFTS[0], NO_CORPUS)}


@functools.cache
def reference(model):
    with real_server(model) as server:
        return send_at_once(server, TURNS[model])


def expected_tokens(model):
    return [tokens_of(reply) for reply in reference(model)]


def tight_cache(model):
    """Flags that leave room for the start of all four turns, but not for their ends."""
    if model == "tiny":  # A turn takes 8 blocks at its start, with those for GDN states, and 10 at its end.
        block_size, length, blocks = 32, 192, 33
    else:  # Just enough for the longest turn. The others share most of its prompt.
        block_size = 16
        length = max(reply.usage.prompt_tokens for reply in reference(model)) + TURNS[model][0]["max_tokens"]
        blocks = math.ceil(length / block_size) + 1
    sizes = {"--block-size": block_size, "--max-model-len": length, "--num-gpu-blocks-override": blocks + 1}
    return [f"{flag}={size}" for flag, size in sizes.items()]


@pytest.fixture(scope="module", params=["tiny", "small"])
def model(request):
    return request.param


@pytest.fixture(scope="module")
def drafting(model):
    with real_server(model, *DRAFTS[model], *COUNT_PASSES, "--enable-prefix-caching", *tight_cache(model)) as server:
        yield server
        assert "Traceback" not in server.log_path.read_text()


def test_one_at_a_time(model, drafting):
    replies = [send(drafting, turn) for turn in TURNS[model]]
    assert list(map(tokens_of, replies)) == expected_tokens(model)
    tokens, taken = sum(len(tokens_of(reply)) for reply in replies), sum(map(passes, replies))
    print(f"{model}: {tokens} tokens in {taken} passes")
    assert taken < {"small": 0.5, "tiny": 0.7}[model] * tokens


@tiny_only
def test_corrections_save_passes_over_suffix_alone(model, drafting):
    corrected, alone = (send(drafting, forced_turn("Pick it." * 8, hermes_xml_drafts=on)) for on in (1, 0))
    assert tokens_of(corrected) == tokens_of(alone) == expected_tokens(model)[2]
    print(f"{len(tokens_of(alone))} tokens in {passes(corrected)} passes, and {passes(alone)} with suffix alone")
    assert 1.1 * passes(corrected) < passes(alone) < len(tokens_of(alone))


@tiny_only
def test_from_the_prefix_cache(model, drafting):
    send(drafting, TURNS[model][0], max_tokens=1)
    hits = metric(drafting, "vllm:prefix_cache_hits_total")
    assert tokens_of(send(drafting, TURNS[model][0])) == expected_tokens(model)[0]
    assert metric(drafting, "vllm:prefix_cache_hits_total") > hits


def test_four_at_once_with_a_preemption(model, drafting):
    preemptions = metric(drafting, "vllm:num_preemptions_total")
    replies = send_at_once(drafting, TURNS[model])
    assert list(map(tokens_of, replies)) == expected_tokens(model)
    assert metric(drafting, "vllm:num_preemptions_total") > preemptions
    print(f"{model}: {sum(map(passes, replies))} passes, {metric(drafting, 'vllm:num_preemptions_total')} preemptions")


@tiny_only
def test_reasoning_is_closed_on_time_across_a_preemption(model, drafting):
    def thinking(turn, budget):
        extras = {"chat_template_kwargs": {"enable_thinking": True}, "thinking_token_budget": budget}
        return {**turn, "max_tokens": 60, "extra_body": turn["extra_body"] | extras}

    budgets, preemptions = (4, 13, 22, 31), metric(drafting, "vllm:num_preemptions_total")
    replies = send_at_once(drafting, [thinking(TURNS[model][0], budget) for budget in budgets])
    assert metric(drafting, "vllm:num_preemptions_total") > preemptions
    closer = load_tokenizer("small").token_to_id("</think>")
    for reply, budget in zip(replies, budgets, strict=True):
        assert 0 <= tokens_of(reply).index(closer) - budget <= 4  # the rest of a character, and a line break


@tiny_only
def test_beside_a_client_that_hangs_up(model, drafting):
    with ThreadPoolExecutor(1) as pool:
        with send(drafting, TURNS[model][0], stream=True) as stream:
            staying = pool.submit(send, drafting, TURNS[model][2])
            heard = list(islice(stream, 3))
        assert tokens_of(staying.result()) == expected_tokens(model)[2]
    assert [chunk.choices[0].finish_reason for chunk in heard] == [None] * 3
    assert tokens_of(send(drafting, TURNS[model][0])) == expected_tokens(model)[0]


def test_over_mtp_with_the_worker_in_its_own_process():
    """The head is random, so it gains nothing by itself."""
    flags = (*MTP, *COUNT_PASSES, "--enable-prefix-caching", "--distributed-executor-backend", "mp")
    with real_server("tiny", *flags, env={OVER_MTP: "1"}) as server:
        replies = send_at_once(server, TURNS["tiny"])
    assert list(map(tokens_of, replies)) == expected_tokens("tiny")
    print(f"over MTP: {[(len(tokens_of(reply)), passes(reply)) for reply in replies]}")
    assert passes(replies[2]) < 0.6 * len(tokens_of(replies[2]))


@tiny_only
def test_sampling_keeps_its_distribution(model, drafting):
    """Three tools differ in one letter. A bias gives the letters known odds, and the draft is one of them."""
    odds, samples = {"a": 0.4, "b": 0.4, "c": 0.2}, 100
    tokenizer = load_tokenizer("small")
    lead = tokenizer.encode("<tool_call>\n<function=f").ids
    letters = {tokenizer.token_to_id(letter): letter for letter in odds}
    turn = {**forced_turn("Go.", [tool(f"f{letter}", {}) for letter in odds]), "max_tokens": len(lead) + 1}

    def sample(biases, **settings):
        """The bias on the first token keeps white space from coming before the call."""
        return send(drafting, turn, logit_bias={lead[0]: 100, **biases}, **settings)

    accepted = [sample({token: 100}).metrics["speculative_decoding"]["num_accepted_draft_tokens"] for token in letters]
    assert accepted[0] > accepted[1] == accepted[2], "the first letter should be the draft"

    place = sample({}, logprobs=True, top_logprobs=len(odds)).choices[0].logprobs.content[-1]
    own = {entry.token: entry.logprob for entry in place.top_logprobs}
    biases = {token: math.log(odds[letter]) - own[letter] for token, letter in letters.items()}
    outputs = [choice.token_ids for choice in sample(biases, temperature=1, n=samples, seed=0).choices]
    assert all(output[:-1] == lead for output in outputs)
    counts = Counter(letters[output[-1]] for output in outputs)
    chi_square = sum((counts[letter] - samples * odd) ** 2 / (samples * odd) for letter, odd in odds.items())
    print(f"{counts}, chi-square {chi_square:.2f}")
    # One fair run in 1,000 is past this. If a rejected draft could be drawn again, the figure would be about 24.
    assert chi_square < 13.8
