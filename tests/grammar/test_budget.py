"""Toolsets past the grammar's budget."""

import hashlib

import pytest

from hermes_xml.grammar import Turn, read_tools, specialise
from hermes_xml.grammar.rules.schema_location import OVER_BUDGET
from hermes_xml.logits import build_mask
from tests.grammar.masks import Masked, tool

TYPES = Turn(level="types")
INT, STR = {"type": "integer"}, {"type": "string"}


def words(count, length=12, seed=""):
    """Words that share nothing, as a shared rule is paid for once."""
    return [hashlib.shake_128(f"{seed}{number}".encode()).hexdigest(length // 2) for number in range(count)]


SMALL = tool("small", ["n"], n=INT | {"maximum": 3})
HUGE = tool("huge", ["n"], n=INT, **dict.fromkeys(words(4000), INT))


def over_budget(grammar):
    return {item.tool: item.reason for item in grammar.relaxed if item.keyword == OVER_BUDGET}


@pytest.mark.parametrize("level", ["types", "schema"])
def test_only_the_costliest_tool_is_relaxed(level):
    masked = Masked(HUGE, SMALL, level=level, reasoning="optional")
    assert list(over_budget(masked.mask)) == ["huge"]
    assert masked.takes_call({"n": "text", "other": 1}, "huge")
    assert not masked.takes_call({"other": 1}, "huge")
    assert not masked.takes_call({"n": "text"}, "small")
    assert masked.takes_call({"n": 4}, "small") == (level == "types")


def test_bounds_go_before_types():
    tools = [tool(f"t{n}", n={"type": "number", "minimum": -1e9 / n, "maximum": 1e15 / n}) for n in range(7, 70)]
    masked = Masked(*tools, SMALL)
    relaxed = over_budget(masked.mask)
    assert 0 < len(relaxed) < len(tools)
    assert "small" not in relaxed
    for name, reason in relaxed.items():
        assert "bounds" in reason
        assert masked.takes_call({"n": 1e20}, name)
        assert not masked.takes_call({"n": "text"}, name)


def test_each_tool_is_as_exact_as_its_report_says():
    names = words(1024, length=32)
    masked = Masked(*(tool(name, ["n"], n=INT) for name in names), level="types")
    relaxed = over_budget(masked.mask)
    assert any("only its markup is" in reason for reason in relaxed.values())
    for name in names[::41]:
        assert masked.takes_call({"n": 1}, name)
        assert masked.takes_call({}, name) == ("only its markup is" in relaxed.get(name, ""))
        assert masked.takes_call({"n": "text"}, name) == (name in relaxed)
    assert not masked.begins(f"<tool_call>\n<function={names[-1]}>\n<parameter n>")


@pytest.mark.parametrize(("length", "closed"), [(12, True), (128, False)])
def test_names_stay_closed_unless_they_alone_are_too_costly(length, closed):
    names = words(300, length)
    masked = Masked(HUGE, *map(tool, names), level="types", required=True)
    assert masked.takes_call({}, names[0])
    assert masked.takes_call({}, "undeclared") != closed
    assert ("undeclared name" in over_budget(masked.mask)["huge"]) != closed


def test_strict_and_named_tools_and_the_switch():
    strict = tool("strict", strict=True, **dict.fromkeys(words(4000, seed="strict"), INT))
    assert list(over_budget(specialise(read_tools([strict, HUGE, SMALL]), TYPES))) == ["huge"]
    assert not over_budget(specialise(read_tools([HUGE, SMALL]), Turn(level="types", tool="huge")))
    assert not over_budget(build_mask(read_tools([HUGE, SMALL]), TYPES, cost_limit=False))


def test_a_grammar_stops_growing():
    def size(count):
        tools = [tool(name, **dict.fromkeys(words(20, seed=name), INT)) for name in words(count)]
        return len(specialise(read_tools(tools), TYPES).lark)

    assert size(400) < 1.2 * size(200)


def test_intricate_patterns_share_a_budget():
    patterns = {
        word: {"type": "string", "pattern": f"^{word}([a-m]*[a-z]?[c-x]*){{40}}a[a-z]{{9}}$"} for word in words(5)
    }
    reasons = [item.reason for item in specialise(read_tools([tool(**patterns)]), Turn(level="schema")).relaxed]
    assert "too many states" in reasons[0]
    assert "too long to read" in reasons[-1]


def strict_tools(count, size):
    keys = {name: words(size, seed=name) for name in words(count)}
    return keys, [tool(name, own, strict=True, **dict.fromkeys(own, STR)) for name, own in keys.items()]


@pytest.mark.parametrize(("count", "size", "any_order"), [(2, 10, True), (30, 10, False), (120, 6, False)])
def test_strict_tools_past_the_budget_give_up_key_order_and_no_key(count, size, any_order):
    keys, tools = strict_tools(count, size)
    masked = Masked(*tools, SMALL, level="types")
    assert not over_budget(masked.mask)
    for name, own in list(keys.items())[:: count - 1]:
        assert masked.takes_call(dict.fromkeys(own, "a"), name)
        assert masked.takes_call(dict.fromkeys(reversed(own), "a"), name) == any_order
        assert not masked.takes_call(dict.fromkeys(own[:-1], "a"), name)


def test_the_largest_strict_objects_give_up_key_order_first():
    small = tool("small", "abcdef", strict=True, **dict.fromkeys("abcdef", INT))
    assert Masked(*strict_tools(30, 10)[1], small).takes_call(dict.fromkeys("fedcba", 1), "small")


def test_a_strict_tool_keeps_its_key_order_beside_costly_others():
    keys, tools = strict_tools(3, 10)
    masked = Masked(HUGE, *tools, level="types")
    assert list(over_budget(masked.mask)) == ["huge"]
    for name, own in keys.items():
        assert masked.takes_call(dict.fromkeys(reversed(own), "a"), name)
        assert not masked.takes_call(dict.fromkeys(own[:-1], "a"), name)
