"""The check of a finished call: what it costs in steps, and that its short cuts change no verdict."""

from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermes_xml.grammar import read_tools, render_call
from hermes_xml.grammar.schema.checking import CheckBudget, check
from hermes_xml.parsing import Parser, Problem
from tests.grammar.masks import tool, with_schema
from tests.grammar.samples import seeded

FILTER = {"$ref": "#/$defs/Filter"}
OPERATORS = ("eq", "lt", "not", "and", "or")


def node(operator):
    properties = {"args": {"type": "array", "items": FILTER}, "op": operator}
    return {"type": "object", "properties": properties, "required": ["op", "args"]}


def filters(keyword, branches, **definitions):
    union = {keyword: [*branches, {"type": "string"}]}
    return {"properties": {"filter": FILTER}, "$defs": {"Filter": union, **definitions}}


TAGGED = {name: node({"const": name}) for name in OPERATORS}
UNIONS = {
    "tagged": filters("anyOf", TAGGED.values()),
    "pydantic": filters("oneOf", [{"$ref": f"#/$defs/{name}"} for name in TAGGED], **TAGGED),
    "untagged": filters("anyOf", [node({"pattern": f"^{name}$"}) for name in OPERATORS]),
}


def nested(depth, leaf):
    return {"op": "or", "args": [nested(depth - 1, leaf), "x"]} if depth else leaf


def misfits(schema, value, budget=None):
    return check(read_tools([with_schema(schema)]).signatures["t"], {"filter": value}, budget)


@pytest.mark.parametrize("leaf", ["valid", 7])
@pytest.mark.parametrize("schema", UNIONS.values(), ids=UNIONS)
def test_a_recursive_union_is_checked_in_linear_steps(schema, leaf):
    def steps(depth):
        budget = CheckBudget()
        codes = [misfit.code for misfit in misfits(schema, nested(depth, leaf), budget)]
        assert bool(codes) == (leaf == 7) and "unchecked_call" not in codes
        return CheckBudget().steps - budget.steps

    assert steps(24) < 5 * steps(6)


def test_a_misfit_is_told_from_the_branch_that_the_tag_picks():
    assert misfits(UNIONS["tagged"], nested(2, {"op": "eq"})) == [
        ("missing_key", "filter", "the key 'args' (4 deep in the value)")
    ]
    assert misfits(UNIONS["tagged"], 7) == [("wrong_type", "filter", "object or string")]
    assert [misfit.code for misfit in misfits(UNIONS["tagged"], {"op": "xor", "args": []})] == ["invalid_value"]


def _nodes(children):
    return st.fixed_dictionaries({"op": st.sampled_from([*OPERATORS, "xor"]), "args": st.lists(children, max_size=2)})


@seeded(60)
@given(value=st.recursive(st.sampled_from(["a", "b", "c", 7, {"op": "eq"}]), _nodes, max_leaves=4))
def test_the_verdict_is_that_of_jsonschema(value):
    for schema in UNIONS.values():
        assert (not misfits(schema, value)) == jsonschema.Draft202012Validator(schema).is_valid({"filter": value})


def test_the_parsers_of_a_request_share_one_budget():
    toolset = read_tools([tool(v={"type": "array", "items": {"type": "integer"}})])

    def problems(budget):
        parser = Parser(toolset, budget=budget)
        events = parser.feed(render_call("t", {"v": [0] * 100})) + parser.finish()
        return [event.code for event in events if isinstance(event, Problem)]

    shared = CheckBudget()
    shared.steps = 150
    with ThreadPoolExecutor(1) as worker:
        assert list(worker.map(problems, [shared, shared, None])) == [[], ["unchecked_call"], []]


def test_a_long_list_of_declared_keys_says_that_it_is_cut():
    keys = [f"key{number:02}" for number in range(21)]
    toolset = read_tools([tool("set", **{key: {"type": "string"} for key in keys})])
    (misfit,) = check(toolset.signatures["set"], {"other": ""}, CheckBudget())
    assert misfit.expected == f"one of: {', '.join(keys[:20])}, and more"
