"""Calls that our chat template writes into a history pass the mask and parse back equal."""

import json

import pytest
import xgrammar
from transformers import PreTrainedTokenizerFast

from benchmarks.scripted import load_tokenizer
from hermes_xml.cli.launch import CHAT_TEMPLATE
from hermes_xml.grammar import Turn, read_tools
from hermes_xml.logits import build_mask
from hermes_xml.parsing import parse
from tests.cli.samples import user
from tests.samples import CLOCK, tool

TOKENIZER = PreTrainedTokenizerFast(tokenizer_object=load_tokenizer("small"), eos_token="<|im_end|>")
COMPILER = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(TOKENIZER))
PROPERTIES = {
    "text": {"type": "string"},
    "count": {"type": "integer"},
    "ratio": {"type": "number"},
    "flag": {"type": "boolean"},
    "limit": {"type": ["integer", "null"]},
    "unit": {"enum": ["metres", "feet"]},
    "rows": {"type": "array", "items": {"type": "object", "properties": {"id": {"type": "string"}, "on": {}}}},
    "extra": {"type": "object"},
}
TOOLS = [tool("note", PROPERTIES), CLOCK]
STRINGS = ["", " ", "007", "null", "\n", "  a\n\tb\n", 'say "hi" \\n', "<b>&amp;</b>", "a </parameter> b", "潮 🌊"]
ARGUMENTS = [
    *({"text": text} for text in STRINGS),
    {"unit": "feet", "limit": None, "flag": False, "ratio": 1e-07, "count": -(10**20)},
    {"rows": [{"on": True, "id": "<é>\n'"}, {"on": None}], "extra": {"items": [], "": {}}, "flag": True},
]


def written_turn(calls, **message):
    """What the template writes after the generation prompt, up to the end of the turn."""
    tool_calls = [{"type": "function", "function": {"name": name, "arguments": values}} for name, values in calls]
    options = {"tools": TOOLS, "chat_template": CHAT_TEMPLATE.read_text(), "tokenize": False}
    prompt = TOKENIZER.apply_chat_template([user()], add_generation_prompt=True, **options)
    history = TOKENIZER.apply_chat_template(
        [user(), {"role": "assistant", "tool_calls": tool_calls, **message}], **options
    )
    assert history.startswith(prompt)
    return history.removeprefix(prompt).removesuffix("<|im_end|>\n")


def passes_mask(text, level):
    matcher = xgrammar.GrammarMatcher(
        COMPILER.compile_grammar(build_mask(read_tools(TOOLS), Turn(level=level, reasoning="open")).ebnf)
    )
    return all(map(matcher.accept_token, [*TOKENIZER.encode(text), TOKENIZER.eos_token_id]))


def assert_round_trip(calls, **message):
    text = written_turn(calls, **message)
    assert passes_mask(text, "types")
    assert passes_mask(text, "schema")
    reply = parse(text, read_tools(TOOLS), reasoning="open")
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == calls
    assert reply.problems == []
    return reply


@pytest.mark.parametrize("arguments", ARGUMENTS, ids=ascii)
def test_one_call(arguments):
    assert_round_trip([("note", arguments)], content=None)


def test_reasoning_prose_and_several_calls():
    reply = assert_round_trip([("clock", {}), ("note", {"count": 1})], content="Looking.", reasoning="Two steps.")
    assert (reply.reasoning.strip(), reply.content.strip()) == ("Two steps.", "Looking.")


def test_the_mask_here_can_refuse():
    assert not passes_mask(written_turn([("note", {"count": "three"})], content=None), "types")
