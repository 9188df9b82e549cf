"""The rewrites and the template check, on the makers' own templates."""

import json
from functools import partial

import pytest

from benchmarks.scripted import load_tokenizer
from hermes_xml.protocol.chat_template import ChatTemplate, template_faults
from hermes_xml.protocol.routes import ROUTES
from tests.agents.rereading import prompts_for
from tests.protocol.growing import check_growth
from tests.protocol.prompts import check_the_prefix_holds, rewritten, tokens_for
from tests.protocol.samples import GROWING_CONVERSATION

FUSSY = ["qwen3_5_think", "qwen3_5_nothink", "qwen3_6", "qwen3_8"]
TOLERANT = ["qwen3_coder", "qwen3_coder_next", "nemotron_3_nano", "nemotron_3_super"]


@pytest.fixture
def template(installed, name):
    return ChatTemplate((installed / "trl" / "trl" / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", FUSSY)
def test_a_rewritten_prompt_keeps_its_prefix(template):
    check_the_prefix_holds(template)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", FUSSY + TOLERANT)
def test_a_growing_conversation_is_read_as_it_was_sent(template, name, route):
    keeps_reasoning = "preserve_thinking" in template.text
    for seed in range(20):
        check_growth(partial(tokens_for, template), load_tokenizer("small"), route, seed, 8, keeps_reasoning)


@pytest.mark.parametrize("route", ROUTES)
def test_a_growing_conversation_is_read_so_by_the_server_too(agents_server, route):
    def served(route, body):
        return prompts_for(agents_server, [(route, json.dumps(body))])[0]

    for seed in range(3):
        check_growth(served, load_tokenizer("qwen"), route, seed)


@pytest.mark.parametrize("name", TOLERANT)
def test_a_template_that_takes_a_conversation_gets_it_unchanged(template):
    messages = [message for added in GROWING_CONVERSATION for message in added]
    assert rewritten(messages, template) == messages


@pytest.mark.parametrize("name", FUSSY + TOLERANT)
def test_a_template_for_this_format_has_no_fault(template):
    assert list(template_faults(template, {})) == []


@pytest.mark.parametrize(
    ("name", "taught"),
    [("qwen3", "JSON"), ("llama3_1", "JSON"), ("glm4_7", "GLM"), ("gptoss", "Harmony"), ("gemma4", "Gemma")],
)
def test_another_familys_format_is_named(template, taught):
    assert any(taught in fault.message for fault in template_faults(template, {}))
