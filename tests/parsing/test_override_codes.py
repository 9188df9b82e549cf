"""What the parser says of an override."""

import pytest

from hermes_xml.grammar import read_tools, render_call
from hermes_xml.parsing import Override, Parser, parse
from hermes_xml.parsing.parser import collect
from tests.parsing.test_kinds import TOOLS

TOOLSET = read_tools(TOOLS)
TEXT = "Now.\n" + render_call("save", {"path": "a", "count": 2, "tags": []})


@pytest.mark.parametrize(
    ("written", "wanted", "code", "key"),
    [
        ("Now", "", "steered_markup", None),
        ("<function=", '{"', "steered_markup", None),
        ("save>", "store", "steered_key", None),
        ("=count", "=description", "steered_key", "count"),
        ("=count", " count", "steered_markup", "count"),
        (">\n2", "ry", "steered_key", "count"),
        (">\n2", ">2", "steered_markup", "count"),
        ("<parameter=count", "</", "steered_key", "count"),
        ("<parameter=count", "<tool_call>", "steered_key", "count"),
        ("<parameter=count", "\n", "steered_markup", "count"),
        ("<parameter=count", "", "steered_key", "count"),
        ("parameter=count", "count", "steered_markup", "count"),
        ("2\n", "two", "steered_value", "count"),
        ("\n</parameter>\n<parameter=tags", " million", "steered_value", "count"),
        ("\n</parameter>\n<parameter=tags", "</", "steered_markup", "count"),
        ("</parameter>\n<parameter=tags", "million", "steered_value", "count"),
        ("]\n", "vegan", "steered_value", "tags"),
        ("/function>", "parameter", "steered_key", None),
        ("</function>", "", "steered_markup", None),
        ("\n</tool_call>", "</tool_call>", "steered_markup", None),
    ],
)
def test_an_override_is_named_by_what_it_changed(written, wanted, code, key):
    override = Override(TEXT.index(written), wanted)
    reply = parse(TEXT, TOOLSET, overrides=[override])
    assert [(problem.code, problem.key, problem.wanted) for problem in reply.problems] == [(code, key, wanted)]
    assert (reply.calls[0].outcome == "failed") == (code != "steered_markup")

    parser, events = Parser(TOOLSET), []
    for offset, char in enumerate(TEXT):
        if offset == override.offset:
            parser.overruled(override)
        events += parser.feed(char)
    assert collect(events + parser.finish()) == reply


def test_an_override_belongs_to_its_own_call():
    second = render_call("save", {"path": "b"})
    reply = parse(TEXT + second, TOOLSET, overrides=[Override(len(TEXT) + second.index("b"), "c")])
    assert [call.outcome for call in reply.calls] == ["clean", "failed"]


def test_a_token_that_was_spelled_out_instead_changed_nothing():
    text = render_call("save", {"path": "<|im_end|>"})
    assert parse(text, TOOLSET, overrides=[Override(text.index("<|"), "<|im_end|>")]).problems == []
