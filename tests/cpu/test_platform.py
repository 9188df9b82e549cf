from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM
from vllm import SamplingParams

from hermes_xml.server import cpu
from hermes_xml.server.cpu.model import Model, ModelSource, Sampler
from hermes_xml.server.cpu.worker import ThinkingBudget

OPEN, CLOSE = [1, 2], [3, 4]
LOGITS = torch.tensor([3.0, 2.0, 1.0, 0.0])


@pytest.mark.parametrize(("value", "active"), [(None, False), ("", False), ("0", False), ("1", True)])
def test_the_platform_is_inert_unless_asked_for(value, active, monkeypatch):
    monkeypatch.delenv("HERMES_XML_CPU", raising=False)
    if value is not None:
        monkeypatch.setenv("HERMES_XML_CPU", value)
    assert bool(cpu.platform()) is active


@pytest.mark.parametrize(
    ("prompt", "budget", "output"),
    [
        ([*OPEN, 8], 3, [9, 9, *CLOSE, 9]),
        ([*OPEN, 8, 8], 0, [*CLOSE, 9, 9, 9]),
        ([*OPEN, *CLOSE], 1, [9] * 5),
        ([8], 1, [9] * 5),
    ],
)
def test_a_budget_forces_the_closer_only_inside_reasoning(prompt, budget, output):
    state, said = ThinkingBudget(budget, OPEN, CLOSE, prompt), []
    for _ in output:
        said.append(state.forced_token() or 9)
        state.accept(said[-1])
    assert said == output


@pytest.mark.parametrize(
    ("settings", "mask", "possible"),
    [
        ({"temperature": 0}, None, {0}),
        ({}, None, {0, 1, 2, 3}),
        ({}, 0b1010, {1, 3}),
        ({"top_k": 2}, 0b1110, {1, 2}),
        ({"top_p": 0.7}, None, {0, 1}),
        ({"min_p": 0.1}, None, {0, 1, 2}),
        ({"temperature": 0, "presence_penalty": 2}, None, {1}),
        ({"temperature": 0, "repetition_penalty": 2}, None, {1}),
        ({"temperature": 0, "logit_bias": {3: 9}}, None, {3}),
        ({"allowed_token_ids": [2]}, None, {2}),
        ({"min_tokens": 5, "stop_token_ids": [0]}, None, {1, 2, 3}),
        ({"min_tokens": 5, "stop_token_ids": [0]}, 0b0001, {0}),
    ],
)
def test_sampling(settings, mask, possible):
    sampler = Sampler(SamplingParams(seed=0, **settings), prompt_length=0)
    row = None if mask is None else np.array([mask], np.int32)
    assert {sampler.sample(LOGITS, row, [0]) for _ in range(300)} == possible


@pytest.mark.parametrize("right_drafts", [0, 1, 3])
def test_drafts_and_a_reused_prompt_change_no_token(right_drafts, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    network = LlamaForCausalLM(LlamaConfig(vocab_size=50, initializer_range=1.0, **sizes)).eval()
    network.save_pretrained(tmp_path)
    prompt = [5, 6, 7, 8]
    expected = list(prompt)
    for _ in range(20):
        expected.append(int(network(torch.tensor([expected])).logits[0, -1].argmax()))

    model = Model(SimpleNamespace(model=str(tmp_path), revision=None, trust_remote_code=False))
    model.prefill([5, 6, 9, 9, 9])
    source, said = ModelSource(model, prompt, SamplingParams(temperature=0)), list(prompt)
    while len(said) < len(expected):
        drafts = [(token + (place >= right_drafts)) % 50 for place, token in enumerate(expected[len(said) :][:3])]
        said.append(source.choose(None, drafts))
        source.accept(said[-1], forced=False)
    assert said == expected
