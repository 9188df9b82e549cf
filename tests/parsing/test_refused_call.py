"""Which calls are refused, and what the model is told."""

import pytest

from hermes_xml.grammar import read_tools
from hermes_xml.parsing import CallBegin, ForcedClose, Override, Parser, parse
from hermes_xml.parsing.doubts import RULES
from tests.parsing.reading import calls, codes, events_of, read, refused
from tests.samples import CLOCK, call, tool

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
LIGHT = tool("light", {"room": {"enum": ["kitchen", "office", "mW"]}, "note": TEXT}, ["room"])
SEARCH = tool(
    "search", {"query": TEXT, "limit": INTEGER | {"default": 10, "maximum": 50}}, ["query", "limit"], strict=True
)
SHELL = tool("shell", {"line": TEXT, "mode": TEXT}, ["line"])
TOOLS = [LIGHT, CLOCK, SEARCH, SHELL]
KITCHEN = call("light", note="now", room="kitchen")
REMOVE = call("shell", line="rm -r old")
END = "</parameter>\n</function>\n</tool_call>"


def steered(text, before, wanted, **options):
    """The reply, where the model wanted another token just after `before`."""
    override = Override(text.index(before) + len(before), wanted)
    return parse(text, read_tools(TOOLS), overrides=[override], **options)


def test_a_cut_call_is_refused_as_far_as_it_was_written():
    reply = read(KITCHEN + REMOVE.partition(" old")[0], TOOLS, cut=True)
    assert calls(reply) == [("light", {"note": "now", "room": "kitchen"})]
    assert refused(reply) == [("shell", {"line": "rm -r"}, "cut_call")]
    assert [(problem.code, problem.call_index) for problem in reply.problems] == [("cut_call", 1)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"limit": 500}, "The value of `limit` must fit maximum: 50."),
        ({"limit": 1.5}, "The value of `limit` must be of the type integer."),
        ({"page": 2}, "The tool has no parameter `page`: it takes one of: limit, query."),
    ],
)
def test_a_misfit_is_refused_only_if_its_tool_is_strict(arguments, words):
    text = call("search", query="cats", **arguments)
    reply = read(f"{text}\n{REMOVE}", TOOLS)
    assert (reply.calls, reply.refused[1].cause) == ([], "after_refused_call")
    assert words in reply.refused[0].notice
    lax = tool("search", SEARCH["function"]["parameters"]["properties"])
    assert calls(read(f"{text}\n{REMOVE}", [lax, SHELL]))[0] == ("search", {"query": "cats", **arguments})


def test_a_stream_begins_no_call_that_it_may_have_to_refuse_by_name():
    parser = Parser(read_tools(TOOLS))
    events = [event for char in call("search", query="cats", limit=500) for event in parser.feed(char)]
    assert events_of(events + parser.finish(), CallBegin) == []


@pytest.mark.parametrize(
    "lost",
    [
        f"<tool_call>\n<parameter=line>\ncd scratch\n{END}",
        f"<parameter=line>\ncd scratch\n{END}",
        f"cd scratch\n{END}",
        'So: <tool_call>shell(line="cd scratch")</tool_call>',
        '<tool_call>\n{"name": "shell" "arguments": {}}\n</tool_call>',
    ],
)
def test_a_call_after_a_lost_one_is_refused_unless_that_was_an_example(lost):
    assert refused(read(f"{lost}\n{REMOVE}", TOOLS)) == [("shell", {"line": "rm -r old"}, "after_refused_call")]
    assert calls(read(f"```\n{lost}\n```\n{REMOVE}", TOOLS)) == [("shell", {"line": "rm -r old"})]
    assert calls(read(f"{KITCHEN}\nThen:\n<tool_call>\nno call\n</tool_call>", TOOLS)) != []


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_the_example_of_a_doubt_runs_only_without_its_rule(rule, monkeypatch):
    tools = [tool("f", {"a": TEXT, "b": TEXT, "n": INTEGER}, ["a"])]
    text = f"<tool_call>\n<function=f>\n<parameter=a>\n{rule.example}\n</function>\n</tool_call>"
    assert [call.cause for call in read(text, tools).refused] == ["doubtful_call"]
    monkeypatch.setattr("hermes_xml.parsing.doubts.RULES", [other for other in RULES if other is not rule])
    assert len(read(text, tools).calls) == 1


@pytest.mark.parametrize("ending", ["</function>\n</tool_call>", END])
@pytest.mark.parametrize("rest", ["", "\nNothing may follow.", "\n```\n\nUse `<tool_call>` or <parameter=x> again."])
def test_a_string_that_holds_a_calls_end_does_not_run_in_part(ending, rest):
    reply = read(call("shell", line=f"A call ends so:\n{ending}{rest}") + f"\n{REMOVE}", TOOLS)
    assert (reply.calls, reply.refused[0].cause) == ([], "doubtful_call")


@pytest.mark.parametrize(
    "ending", ["</function>\n</tool_call>", "</parameter>\n</function>", "</parameter>\n</tool_call>"]
)
def test_nor_if_the_turn_is_cut_before_its_real_closer(ending):
    text = call("shell", line=f"A call ends so:\n{ending}\nNothing may follow.").partition(" follow")[0]
    assert read(text, TOOLS, cut=True).calls == []
    assert len(read(f"{REMOVE}\nNow I", TOOLS, cut=True).calls) == 1


@pytest.mark.parametrize("ending", ["</function>\n</tool_call>", END])
@pytest.mark.parametrize("examples", [1, 2])
def test_nor_if_it_goes_on_to_quote_whole_calls(ending, examples):
    text = call("shell", line=f"A call ends so:\n{ending}\n" + f"As in:\n{REMOVE}\n" * examples + "That is all.")
    assert read(text, TOOLS).calls == []
    assert len(read(f"{REMOVE}\nAnd then:\n" * 3 + KITCHEN, TOOLS).calls) == 4


@pytest.mark.parametrize(
    "line", ["x\n</parameter>\n</parameters>", "<name>a</name>\n</parameter>", "x\n</parameter>\n<mode>y</mode>"]
)
def test_nor_does_xml_that_ends_near_a_closer(line):
    reply = read(call("shell", line=line), TOOLS)
    assert (reply.calls, reply.refused[0].cause) == ([], "doubtful_call")
    assert calls(read(call("shell", line="ls\n</parameter>"), TOOLS)) == [("shell", {"line": "ls"})]


@pytest.mark.parametrize("opener", ["<parameter=limit>", "<parameter limit>", "<limit>"])
@pytest.mark.parametrize("rest", ["\n</parameter>", f"\n{END}"])
def test_a_call_does_not_run_without_an_argument_that_came_after_its_end(opener, rest):
    reply = read(f"{call('search', query='a')}\n{opener}\n5{rest}", TOOLS)
    assert (reply.calls, reply.refused[0].cause) == ([], "doubtful_call")


@pytest.mark.parametrize("lead", ["\n", "\nSo. "])
def test_a_call_before_a_think_block_is_no_part_of_it(lead):
    reply = parse(f"{KITCHEN}{lead}<think>\nNow remove.\n</think>\n{REMOVE}", read_tools(TOOLS))
    assert [each.name for each in reply.calls] == ["light", "shell"]


def test_nor_if_another_parameter_follows_it():
    assert read(call("shell", line=f"a\n{END}\nmore", mode="fast"), TOOLS).calls == []


def test_a_strict_tools_key_with_a_default_may_be_text_as_an_optional_one_may():
    strict = tool("shell", {"line": TEXT, "mode": TEXT | {"default": "w"}}, ["line", "mode"], strict=True)
    assert read(call("shell", line="x\n<parameter mode>\nfast"), [strict]).calls == []


@pytest.mark.parametrize("lead", ["<think>\n</think>\n<think>\n", "Hm <think>\n", "Hm.\n<think>"])
def test_nor_is_a_call_returned_from_a_later_think_block(lead):
    reply = read(f"{lead}{REMOVE}\nNo.\n</think>\n{KITCHEN}", TOOLS)
    assert ([name for name, _ in calls(reply)], codes(reply)[0]) == (["light"], "withheld_example")
    assert len(read(f"{lead}{REMOVE}", TOOLS).calls) == 1


def test_the_model_is_told_of_a_cap_once():
    text = "\n".join(call("shell", line=number) for number in range(5))
    reply = read(text, TOOLS, max_calls=2)
    assert (len(reply.calls), refused(reply)) == (2, [("shell", {"line": "2"}, "surplus_call")])
    assert codes(reply) == ["surplus_call"] * 3
    assert read(text, TOOLS, max_calls=1).refused == []


@pytest.mark.parametrize("sentence", ["", "Enough.\n"])
@pytest.mark.parametrize(("answer", "runs"), [(REMOVE, 0), (f"{KITCHEN}\n{REMOVE}", 2), ("Done.", 0)])
def test_a_call_that_a_forced_close_came_after_is_lost(sentence, answer, runs):
    text = f"Hm.\n{KITCHEN}\n{sentence}</think>\n\n{answer}"
    close = ForcedClose(text.index(f"{sentence}</think>"), "thinking_budget")
    reply = parse(text, read_tools(TOOLS), reasoning="open", closes=[close])
    assert (len(reply.calls), codes(reply)[0]) == (runs, "cut_call")
    assert "cut_call" not in codes(parse(text, read_tools(TOOLS), reasoning="open"))


@pytest.mark.parametrize("opener", ["<think>\n", ""])
@pytest.mark.parametrize("options", [{}, {"reasoning": "closed"}])
def test_a_call_that_the_model_decided_against_is_not_returned(opener, options):
    reply = parse(f"{opener}{REMOVE}\nNo, nobody asked.\n</think>\n\nDone.", read_tools(TOOLS), **options)
    is_known_to_be_answer = options and not opener
    assert len(reply.calls) == (1 if is_known_to_be_answer else 0)


@pytest.mark.parametrize(
    ("before", "wanted"), [("rm -r old", ""), ("<tool_call>\n", "and"), ("<function=shell>", " is"), ("shell>\n", "")]
)
def test_a_call_that_the_mask_made_whole_is_refused(before, wanted):
    assert [call.cause for call in steered(REMOVE, before, wanted).refused] == ["doubtful_call"]


@pytest.mark.parametrize(
    ("before", "wanted"),
    [("<tool_call>\n", '{"'), ("<tool_call>\n", "function"), ("shell>\n", "line"), ("<parameter", " line"), ("", "I")],
)
def test_a_call_whose_markup_was_mended_or_that_was_asked_for_runs(before, wanted):
    assert len(steered(REMOVE, before, wanted).calls) == 1


def test_a_steered_call_is_refused_on_request_and_says_why():
    assert len(steered(KITCHEN, "kitchen", "ette").calls) == 1
    reply = steered(f"{REMOVE}\n{KITCHEN}\n{REMOVE}", "kitchen", "ette", refuse_steered=True)
    assert (len(reply.calls), [call.cause for call in reply.refused]) == (1, ["steered_value", "after_refused_call"])
    assert '`room` is not allowed: it must be one of: "kitchen", "office", "mW".' in reply.refused[0].notice


@pytest.mark.parametrize(
    ("text", "before", "wanted", "runs"),
    [
        (KITCHEN, "=room>\n", "Kit", True),
        (call("light", room="mW"), "=room>\n", "MW", False),
        (KITCHEN, "<function", "=Light", True),
        (KITCHEN, "<function", "=lamp", False),
        (call("search", query="cats", limit=10), "cats\n</parameter>\n", "</", True),
        (call("search", query="cats", limit=1), "cats\n</parameter>\n", "</", False),
    ],
)
def test_a_steered_call_runs_if_a_repair_would_have_given_the_same(text, before, wanted, runs):
    assert bool(steered(text, before, wanted, refuse_steered=True).calls) == runs


def test_no_call_is_vouched_for_once_overrides_go_unseen():
    parser = Parser(read_tools(TOOLS), refuse_steered=True)
    parser.unwatched()
    assert events_of(parser.feed(KITCHEN) + parser.finish(), CallBegin) == []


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
    assert problem.expected == """the key 'room' (one of: "kitchen", "office", "mW")"""
