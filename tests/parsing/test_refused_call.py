"""With `refuse_steered`, no reading of a steered call fits its tool."""

import json

import jsonschema
import pytest

from hermes_xml.grammar import read_tools
from hermes_xml.parsing import ArgumentFragment, CallBegin, Override, Parser, parse
from hermes_xml.parsing.parser import collect
from hermes_xml.parsing.refused_call import REFUSED_KEY
from hermes_xml.protocol.restore import Restorer
from hermes_xml.protocol.rewrites.tools import Original
from tests.samples import CLOCK, call, tool

LIGHT = tool("light", {"room": {"enum": ["kitchen", "office"]}, "note": {"type": "string"}}, ["room"])
TOOLS = [LIGHT, CLOCK, tool("store", {"value": {}}, ["value"])]
KITCHEN = call("light", note="now", room="kitchen")
ETTE = Override(KITCHEN.index("kitchen") + len("kitchen"), "ette")


def events_of(text, overrides, whole_calls=False):
    parser = Parser(read_tools(TOOLS), refuse_steered=True, whole_calls=whole_calls)
    for override in overrides:
        parser.overruled(override)
    return [event for char in text for event in parser.feed(char)] + parser.finish()


@pytest.mark.parametrize("whole_calls", [False, True])
def test_a_steered_call_cannot_fit_and_says_why(whole_calls):
    events = events_of(KITCHEN, [ETTE], whole_calls)
    arguments = json.loads("".join(event.text for event in events if isinstance(event, ArgumentFragment)))
    (refused,) = collect(events).calls
    assert (refused.outcome, json.loads(refused.arguments)) == ("failed", arguments)
    faults = jsonschema.Draft202012Validator(LIGHT["function"]["parameters"]).iter_errors(arguments)
    assert {fault.path[0] for fault in faults} == {"room", "note"}
    assert '`room` is not allowed: it must be one of: "kitchen", "office".' in arguments[REFUSED_KEY]
    assert arguments["room"] == {"error": arguments[REFUSED_KEY]}


def test_a_later_call_is_refused_too_and_an_earlier_one_is_not():
    first = call("light", room="office")
    reply = collect(events_of(first + KITCHEN + first, [Override(len(first) + ETTE.offset, "ette")]))
    assert [REFUSED_KEY in each.arguments for each in reply.calls] == [False, True, True]
    assert [(each.code, each.call_index) for each in reply.problems] == [
        ("steered_value", 1),
        ("after_refused_call", 2),
    ]


def test_a_call_with_no_key_loses_its_name():
    text = call("clock")
    events = events_of(text, [Override(text.index("clock"), "alarm")])
    assert [event.name for event in events if isinstance(event, CallBegin)] == [REFUSED_KEY]
    assert [(each.tool, each.expected) for each in collect(events).problems] == [
        ("clock", "a name that is one of: light, clock, store")
    ]


@pytest.mark.parametrize("wanted", ["</", "\n"])
def test_a_forced_key_that_takes_any_value_loses_the_call_its_name(wanted):
    text = call("store", value="")
    events = events_of(text, [Override(text.index("<parameter"), wanted)])
    assert [event.name for event in events if isinstance(event, CallBegin)] == [REFUSED_KEY]


def test_a_custom_tool_gets_none_of_the_models_text():
    request = {"input": "Go.", "tools": [{"type": "custom", "name": "shell"}]}
    restorer = Restorer(request, {"shell": Original("shell", None, True)})
    arguments = f'{{"input": "rm -r build", "input": {{}}, "{REFUSED_KEY}": "No."}}'
    items = [
        {"type": "function_call", "name": "shell", "arguments": arguments},
        {"type": "custom_tool_call", "name": "shell", "input": arguments},
    ]
    assert [json.loads(item["input"]) for item in restorer.response({"output": items})["output"]] == [
        {REFUSED_KEY: "No."}
    ] * 2


def test_steered_markup_is_no_reason():
    (passed,) = collect(events_of(KITCHEN, [Override(KITCHEN.index("=room"), " room")])).calls
    assert json.loads(passed.arguments) == {"note": "now", "room": "kitchen"}


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        ({"enum": ["m", "ft"]}, "m", 'one of: "m", "ft"'),
        ({"enum": list(range(1, 99))}, "1", f"one of: {', '.join(map(str, range(1, 21)))}, and more"),
        ({"type": "integer", "minimum": 1, "exclusiveMaximum": 9}, "1", "an integer, at least 1, below 9"),
        ({"type": ["number", "null"]}, "1", "a number; or one of: null"),
        ({"type": "string", "maxLength": 2, "pattern": "^a"}, "a", "a string, at most 2 characters, matching ^a"),
        ({"type": "string", "format": "date"}, "2026-01-01", "a string, in the format date"),
        (
            {"type": "array", "items": {"enum": ["x"]}, "maxItems": 2},
            "[]",
            'an array of (one of: "x"), at most 2 items',
        ),
        ({"type": "object", "properties": {"n": {"type": "integer"}}}, "{}", "an object with the keys n (an integer)"),
        (
            {"type": "object", "properties": {"room": {"enum": [f"bedroom_{number}" for number in range(6)]}}},
            "{}",
            'an object with the keys room (one of: "bedroom_0", "bedroom_1", "bedroom_2", "bedroom_3", "bedroom_4", '
            '"bedroom_5")',
        ),
        ({"enum": ["x" * 70]}, "x" * 70, f'one of: "{"x" * 59}…'),
        ({"type": "array", "items": {"$ref": "#/properties/v"}}, "[]", "an array of (an array of (an array))"),
    ],
)
def test_an_override_in_a_value_expects_what_the_schema_takes(schema, value, expected):
    text = call("set", v=value)
    override = Override(text.index("=v>\n") + len("=v>\n"), "?")
    (problem,) = parse(text, read_tools([tool("set", {"v": schema})]), overrides=[override]).problems
    assert (problem.code, problem.expected) == ("steered_value", expected)


def test_a_forced_key_is_named():
    override = Override(KITCHEN.index("<parameter=room"), "</")
    (problem,) = parse(KITCHEN, read_tools(TOOLS), overrides=[override]).problems
    assert problem.expected == """the key 'room' (one of: "kitchen", "office")"""
