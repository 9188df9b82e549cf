"""The accuracy benchmark through the chat API, on a real vLLM with the scripted model."""

import pytest

from benchmarks.accuracy.grading import verdict
from benchmarks.accuracy.served import ServedModel, choose_model
from benchmarks.bfcl import Answer, Task
from benchmarks.scripted import script
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.errors import CommandError
from hermes_xml.grammar import render_call

SCHEMA = {"type": "object", "properties": {"people": {"type": "integer"}}, "required": ["people"]}
TOOLS = [{"type": "function", "function": {"name": "census", "parameters": SCHEMA}}]


def test_a_loud_failure_that_the_mask_makes_valid_is_seen_with_its_override(server):
    wishes = script(*(render_call("census", {"people": value}) for value in ("213 million", "213")))
    task = Task("census", [{"role": "user", "content": wishes}], TOOLS, [Answer("census", {"people": [213_000_000]})])
    client = Server(server.url, timeout=120)
    model = ServedModel(client, choose_model(client, None), max_tokens=200, with_examples=False, thinking=False)
    ((_, attempts),) = model.trials([task], ["off", "form", "types"])
    seen = {level: (verdict(task, attempt), attempt.steered) for level, attempt in attempts.items()}
    assert seen == {"off": ("loud", False), "form": ("loud", False), "types": ("wrong", True)}


def test_a_refused_call_is_a_loud_failure(server):
    wishes = script(render_call("census", {"people": 213_000_000}))
    task = Task("census", [{"role": "user", "content": wishes}], TOOLS, [Answer("census", {"people": [213_000_000]})])
    model = ServedModel(Server(server.url, timeout=120), "scripted", max_tokens=42, with_examples=False, thinking=False)
    ((_, attempts),) = model.trials([task], ["form"])
    assert (attempts["form"].codes, attempts["form"].calls, verdict(task, attempts["form"])) == (
        ["cut_call"],
        [],
        "loud",
    )


def test_a_model_that_is_not_served_is_named(server):
    with pytest.raises(CommandError, match="does not serve other; it has: scripted"):
        choose_model(Server(server.url, timeout=120), "other")
