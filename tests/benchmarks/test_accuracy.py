"""The accuracy benchmark's grading and its shortcuts, on a tiny random model."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from benchmarks.accuracy.grading import Attempt, tally, verdict
from benchmarks.accuracy.local import LocalModel
from benchmarks.accuracy.questions import after_examples
from benchmarks.bfcl import Answer, Task
from benchmarks.scripted import load_tokenizer
from benchmarks.served_grammar import served_turn
from hermes_xml.logits import ToolCallLogitsProcessor

PROPERTIES = {"city": {"type": "string"}, "days": {"type": "integer"}, "stay": {"type": "object"}}
TOOLS = [{"type": "function", "function": {"name": "trip", "parameters": {"type": "object", "properties": PROPERTIES}}}]
ANSWER = Answer("trip", {"city": ["New York"], "days": ["", 1], "stay": ["", {"beds": [2, 3]}]})
TEMPLATE = "{% for m in messages %}{{ m.content[-20:] }}\n{% endfor %}{% if add_generation_prompt %}>{% endif %}"


def task(question="Go."):
    return Task(question, [{"role": "user", "content": question}], TOOLS, [ANSWER])


def attempt(arguments, *codes):
    return Attempt([("trip", json.dumps(arguments))], list(codes), "")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (attempt(ANSWER.arguments), "right"),
        (attempt({"city": "new-york", "stay": {"beds": 3}}), "right"),
        (attempt({"city": "York"}), "wrong"),
        (attempt({"days": 1}), "wrong"),
        (attempt({"city": "New York", "stay": {"beds": 4}}), "wrong"),
        (attempt({"city": "New York", "days": "1"}), "loud"),
        (attempt({"city": "New York", "undeclared": 1}), "loud"),
        (Attempt([("trip", '{"city": "New')], [], ""), "loud"),
        (Attempt([], [], "No."), "loud"),
    ],
)
def test_verdicts(given, expected):
    assert verdict(task(), given) == expected


def test_a_change_without_a_report_is_counted():
    off = attempt({"days": "2 weeks"})
    trials = [
        (task("told"), {"off": off, "types": attempt({"days": 2}, "steered_value")}),
        (task("untold"), {"off": off, "types": attempt({"days": 2}, "layout")}),
    ]
    names = tally(trials, "types")
    assert (names["wrong_and_steered"], names["changed_in_silence"]) == (["told"], ["untold"])


def test_packed_and_cached_generation_writes_what_generate_does(tmp_path):
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=load_tokenizer("small"), eos_token="<|im_end|>", chat_template=TEMPLATE
    )
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=2, initializer_range=0.5, **sizes)
    config.eos_token_id = tokenizer.eos_token_id
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    tasks, levels = [task("Go."), task("Off to Oslo."), task("Stay.")], ["off", "types"]

    def texts():
        trials = LocalModel(str(tmp_path), tmp_path / "cache", 24).trials(tasks, levels)
        return {(each.name, level): attempts[level].text for each, attempts in trials for level in levels}

    def generated(each, level):
        inputs = tokenizer.apply_chat_template(
            after_examples(each), add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )["input_ids"]
        mask = ToolCallLogitsProcessor(tokenizer, TOOLS, served_turn(level, parallel=False))
        output = model.generate(inputs, logits_processor=[mask], max_new_tokens=24, do_sample=False)
        return tokenizer.decode(output[0, inputs.shape[1] :], skip_special_tokens=True)

    expected = {(each.name, level): generated(each, level) for each in tasks for level in levels}
    assert any(expected[each.name, "off"] != expected[each.name, "types"] for each in tasks)
    assert texts() == expected
    (tmp_path / "model.safetensors").unlink()
    assert texts() == expected
