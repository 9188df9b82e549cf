"""The mask at the level `form`: the markup and the required keys, and nothing about a value."""

import itertools

import pytest

from tests.grammar.masks import Masked, tool, with_schema

INT = {"type": "integer"}


def call(keys, name="t"):
    parameters = "".join(f"<parameter={key}>\nany text\n</parameter>\n" for key in keys)
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def form(*tools, **turn):
    return Masked(*tools, level="form", **turn)


def test_a_call_ends_just_when_its_required_keys_are_given():
    masked = form(tool(required=["a", "ab"], a=INT, ab=INT, c=INT))
    assert masked.relaxed == set()
    for size in range(5):
        for keys in itertools.product(["a", "ab", "c", "abc"], repeat=size):
            assert masked.takes(call(keys)) == ({"a", "ab"} <= set(keys)), keys


@pytest.mark.parametrize("count", [4, 5, 10])
def test_many_required_keys(count):
    keys = [f"k{number}" for number in range(count)]
    masked = form(tool(required=keys, **dict.fromkeys([*keys, "a<b"], INT)))
    assert masked.takes(call(["k", "größe", *reversed(keys), "a<b", "k00", *keys]))
    assert masked.takes(call(["a<b", keys[1], *keys]))
    for missing in keys:
        assert not masked.takes(call(key + "x" if key == missing else key for key in keys))


def test_past_ten_required_keys_is_reported():
    assert form(tool(required=[f"k{number}" for number in range(11)])).relaxed == {("", "required")}


def test_any_form_of_a_tool_will_do():
    masked = form(with_schema({"oneOf": [{"required": ["a"]}, {"required": ["b", "c"]}]}))
    verdicts = {"": False, "b": False, "a": True, "cb": True, "abc": True}
    assert {keys: masked.takes(call(keys)) for keys in verdicts} == verdicts


@pytest.mark.parametrize("opener", ["<parameter a>", "<parameter=>", "<parameter=<a>>", "<param=a>"])
def test_the_markup_is_enforced(opener):
    assert not form(tool(a=INT)).begins(f"<tool_call>\n<function=t>\n{opener}")


DRIFTED_KEYS = [
    *('"k0"', "'k0'", "`k0`", " k0", "k0 ", "k0\t", 'k0 type="string"', 'name="k0"', "k0=3", "k0/", "k0 /"),
    *("(k0)", "[k0]", "{k0}", "*k0*", ":k0", "k0:", "k0,", "k0'"),
]


@pytest.mark.parametrize("takes_any_key", [False, True])
@pytest.mark.parametrize("count", [1, 5])
def test_a_drifted_key_is_blocked_while_a_required_one_is_lacking(count, takes_any_key):
    keys = [f"k{number}" for number in range(count)]
    properties = dict.fromkeys([*keys, "a b"], INT)
    masked = form(with_schema({"properties": properties, "required": keys, "additionalProperties": takes_any_key}))
    for drift in DRIFTED_KEYS:
        assert not masked.begins(f"<tool_call>\n<function=t>\n<parameter={drift}>"), drift
        assert masked.takes(call(["a b", *keys, drift])), drift
    for usual in ("Bob's size (cm)", "a/b", "xml:lang"):
        assert masked.takes(call([usual, *keys])) == takes_any_key, usual


def test_names_are_open_unless_a_call_is_required():
    tools = tool("needs", "a"), tool("free"), tool("odd name")
    assert all(form(*tools).takes(call("x", name)) for name in ("free", "odd name", "need", "needs_more"))
    assert not form(*tools).takes(call("x", "needs"))
    assert form(*tools, required=True).takes(call("x", "free"))
    assert not form(*tools, required=True).takes(call("x", "other"))
    assert not form(*tools, tool="needs").takes(call("x", "free"))


def test_a_strict_tool_keeps_its_schema():
    masked = form(tool("s", strict=True, n=INT | {"maximum": 3}), tool(n=INT))
    assert [masked.takes_call({"n": value}, "s") for value in (3, 4, "x")] == [True, False, False]
    assert masked.takes_call({"n": "x"})


def test_the_reasoning_may_end_inside_a_call():
    masked = form(tool(required="ab"), reasoning="open")
    assert masked.takes("<tool_call>\n<function=t>\n<parameter=x>\nno</think>\nDone.")
