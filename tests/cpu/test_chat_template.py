import json

import pytest
from transformers import PreTrainedTokenizerFast

from benchmarks.scripted import load_tokenizer
from hermes_xml.cli.launch import CHAT_TEMPLATE
from hermes_xml.cli.samples import TOOLS
from hermes_xml.grammar import reasoning_after, render_call


def render(messages, **options):
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=load_tokenizer("small"))
    return tokenizer.apply_chat_template(messages, chat_template=CHAT_TEMPLATE.read_text(), tokenize=False, **options)


def test_the_history_shows_calls_as_the_model_must_write_them():
    arguments = {"text": 'a "b"\n<é>', "on": True, "none": None, "items": [1, {"k": "é<"}], "digits": "007"}
    call = {"type": "function", "function": {"name": "f", "arguments": arguments}}
    results = [{"role": "tool", "content": text} for text in ("one", "two")]
    prompt = render([{"role": "assistant", "content": None, "tool_calls": [call, call]}, *results], tools=TOOLS)
    written = render_call("f", arguments)
    assert prompt.endswith(
        f"</think>\n\n{written}\n{written}<|im_end|>\n<|im_start|>user\n"
        "<tool_response>\none\n</tool_response>\n<tool_response>\ntwo\n</tool_response><|im_end|>\n"
    )
    assert all(json.dumps(tool["function"]) in prompt for tool in TOOLS)


@pytest.mark.parametrize(("options", "state"), [({}, "open"), ({"enable_thinking": False}, "closed")])
def test_thinking_is_on_unless_switched_off(options, state):
    prompt = render([{"role": "user", "content": "Hello."}], add_generation_prompt=True, **options)
    assert reasoning_after(prompt[-64:]) == state
