"""Each rule for a value's end, by its own example."""

import pytest

from hermes_xml.parsing.values.end_rules import RULES
from tests.grammar.masks import tool
from tests.parsing.reading import calls, read, refused

TOOLS = [tool("f", a={"type": "string"}, b={"type": "string"})]
ALL_RULES = {rule.name: rule for rules in RULES.values() for rule in rules}


def arguments_of(example):
    """As they were read, whether or not that reading is sure enough to run."""
    reply = read(f"<function=f>\n<parameter=a>{example}", TOOLS)
    doubted = [arguments for _, arguments, cause in refused(reply) if cause == "doubtful_call"]
    return doubted + [arguments for _, arguments in calls(reply)]


@pytest.mark.parametrize("rule", ALL_RULES.values(), ids=ALL_RULES)
def test_the_example_is_read_rightly_only_with_its_rule(rule, monkeypatch):
    assert arguments_of(rule.example) == rule.calls
    for place, rules in RULES.items():
        monkeypatch.setitem(RULES, place, tuple(other for other in rules if other is not rule))
    assert arguments_of(rule.example) != rule.calls
