"""Checks of the mends on a rendered prompt, for any template."""

import re

from hermes_xml.cli.inputs.prompt import render_view
from hermes_xml.cli.inputs.view import view_request
from tests.protocol.samples import GROWING_CONVERSATION
from tests.samples import TIDE


def prompt_for(template, messages):
    return render_view(template, view_request({"messages": messages, "tools": [TIDE]}))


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
