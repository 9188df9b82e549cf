"""Each rule for code fences, by its own example."""

import re

import pytest

from hermes_xml.grammar import render_call
from hermes_xml.parsing.turn.fence_rules import INSIDE_RULES, OUTSIDE_RULES
from tests.grammar.masks import tool
from tests.parsing.reading import calls, read

TOOLS = [tool("f", a={"type": "string"})]
PLACEHOLDER = re.compile("CALL|EXAMPLE")


def calls_that_run(example):
    text = PLACEHOLDER.sub(lambda word: render_call("f", {"a": word[0]}), example)
    return [arguments["a"] for _, arguments in calls(read(text, TOOLS))]


@pytest.mark.parametrize("rule", [*OUTSIDE_RULES, *INSIDE_RULES], ids=lambda rule: rule.name)
def test_the_example_is_read_rightly_only_with_its_rule(rule, monkeypatch):
    meant = re.findall("CALL", rule.example)
    assert calls_that_run(rule.example) == meant
    for name, rules in (("OUTSIDE_RULES", OUTSIDE_RULES), ("INSIDE_RULES", INSIDE_RULES)):
        monkeypatch.setattr(
            f"hermes_xml.parsing.turn.fence_rules.{name}", [other for other in rules if other is not rule]
        )
    assert calls_that_run(rule.example) != meant
