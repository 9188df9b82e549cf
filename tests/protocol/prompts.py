"""Prompts as the commands render them, for any template."""

import re

from benchmarks.scripted import load_tokenizer
from hermes_xml.protocol.rewrites.table import Conversation, rewrite_conversation
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.view import QWEN_TOKENS, render_escaped, render_view, view_request
from tests.protocol.samples import GROWING_CONVERSATION
from tests.samples import TIDE


def rewritten(messages, template, **facts):
    target = Target(unsupported=template.unsupported, **facts)
    return rewrite_conversation(Conversation(messages, None, {}), target).messages


def prompt_for(template, messages):
    return render_view(template, view_request({"messages": messages, "tools": [TIDE]}))


def tokens_for(template, route, body):
    tokenizer = load_tokenizer("small")
    tokens = tokenizer.encode(render_escaped(template, view_request(body, route))).ids
    separator = tokenizer.token_to_id(QWEN_TOKENS.separator)
    return [token for token in tokens if token != separator]


def check_the_prefix_holds(template):
    """Each prompt starts with the one before it, less its opening of the reply, and every rule is in its place."""
    messages, before = [], ""
    for added in GROWING_CONVERSATION:
        messages += added
        prompt = prompt_for(template, messages)
        assert prompt.startswith(before)
        before = prompt.rpartition("<|im_start|>assistant")[0]
    expected = ["RULE 1", "RULE 2", "When?", "RULE 3", "06:10", "RULE 4", "RULE 5", "RULE 6", "06:20"]
    assert re.findall("|".join(map(re.escape, expected)), prompt) == expected
