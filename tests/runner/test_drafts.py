"""Drafts from the tools on vLLM's real runner: the quick checks. `test_drafts_exact` has the long ones."""

import random
from types import SimpleNamespace

import torch

from hermes_xml.server.drafts import Correction
from tests.runner.drafting import needs_drafts, passes
from tests.runner.turns import calls_of, demo_turn, send, tokens_of

pytestmark = needs_drafts


def test_a_real_model_writes_a_call_in_under_half_as_many_passes_as_tokens(small_server):
    reply = send(small_server, demo_turn("Start a timer for twelve minutes."))
    assert calls_of(reply) == [("start_timer", {"minutes": 12})]
    assert passes(reply) < 0.5 * len(tokens_of(reply))


def test_the_device_corrects_as_the_plain_rule_does(monkeypatch):
    from hermes_xml.server.worker.drafts import apply_corrections

    monkeypatch.setattr("vllm.utils.torch_utils.PIN_MEMORY", False)
    chance, requests, max_length = random.Random(0), 300, 12

    def tokens(count):
        return [chance.randrange(2) for _ in range(count)]

    def correction(width):
        continuations = tuple(tuple(tokens(chance.randint(1, 2 * width + 1))) for _ in range(chance.randint(1, 4)))
        return Correction(chance.randint(1, max_length), continuations, min_match=chance.randrange(3))

    for width in (1, 3, 5):
        corrections = {slot: correction(width) for slot in chance.sample(range(requests), 250)}
        history, drafts = ([tokens(size) for _ in range(requests)] for size in (max_length, width))
        lengths, expected = [max_length] * requests, list(drafts)
        for slot, each in corrections.items():
            lengths[slot] = min(max_length, each.length + chance.randint(0, width + 1))
            expected[slot] = each.apply(history[slot][: lengths[slot]], drafts[slot])
        states = SimpleNamespace(
            req_id_to_index=range(requests),
            all_token_ids=SimpleNamespace(gpu=torch.tensor(history, dtype=torch.int32)),
            total_len=SimpleNamespace(gpu=torch.tensor(lengths, dtype=torch.int32)),
            draft_tokens=torch.tensor(drafts),
        )
        apply_corrections(corrections, states)
        assert states.draft_tokens.tolist() == expected != drafts
