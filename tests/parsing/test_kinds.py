"""Neighbours of the kinds in outputs.jsonl, the problems that are reported, and how a call streams."""

import pytest

from hermes_xml.grammar import read_tools, render_call
from hermes_xml.parsing import CAUSES, ArgumentFragment, Parser, Reasoning, Text, parse
from tests.grammar.masks import tool
from tests.parsing.reading import calls, codes, events_of, read

STR, INT = {"type": "string"}, {"type": "integer"}
TOOLS = [
    tool(
        "save",
        ["path"],
        path=STR,
        title=STR,
        count=INT | {"maximum": 9},
        tags={"type": "array", "items": STR},
        unit={"enum": ["feet", "metres"]},
        either={"anyOf": [STR, {"type": "array", "items": STR, "maxItems": 1}]},
        untyped={"properties": {"a": INT}},
        free={},
    )
]
ARGUMENTS = {"path": "a", "count": 3}
CALL = render_call("save", ARGUMENTS)
JSON = '{"path": "a", "count": 3}'
INLINE = "<function=save><parameter=path>a</parameter><parameter=count>3</parameter></function>"


def wrapped(body):
    return f"<tool_call>\n{body}\n</tool_call>"


def function(body):
    return wrapped(f"<function=save>\n{body}\n</function>")


RECOVERED = [
    *(
        CALL.replace("<parameter=count>", opener)
        for opener in (
            '<parameter="count">',
            "<parameter name='count' type=\"integer\">",
            "<parameter=count",
            "<parameter=count>>",
            "<parameter=<count>>",
            "parameter=count>",
            "<Parameter=count>",
            "<parameter(count)>",
            "<parameter=count>\n<parameter=count>",
            "<paramter=count>",
            "<parameter=count> ",
        )
    ),
    *(
        CALL.replace("<function=save>", opener)
        for opener in (
            "function=save>",
            "<function=save",
            "<function<save>>",
            '<invoke name="save">',
            "<function=save>>",
        )
    ),
    *(
        CALL.replace("a\n</parameter>", closer)
        for closer in (
            "a\n</parameters>",
            "a\n/parameter>",
            "a\n<parameter/>",
            "a</path>",
            "a\n</parameter>>",
            "a\n</parameter<path>>",
            "a\n<parameter>",
            "a\n</>",
        )
    ),
    CALL.replace("</function>", "</function"),
    CALL.replace("</function>", "</function>\n</function>"),
    CALL.replace("<parameter=count>", "</function>\n<parameter=count>"),
    CALL.replace("\n<", "\n\n<").replace("\n\n</parameter>", "\n</parameter>"),
    "<tool_call>\n" + CALL,
    CALL.replace("\n", " "),
    CALL.replace("tool_call>", "function_call>"),
    CALL.replace("</function>", "</save>"),
    CALL.replace("3\n", "3\n</count>\n"),
    function(f"<parameter>\n{JSON}\n</parameter>"),
    f"<tool_call>{INLINE}</tool_call>",
    function("<parameter=path>a<parameter=count>3"),
    function("<parameter=path>\na\n<count>3</count>"),
    function("<parameters>\n<path>a</path>\n<count>3</count>\n</parameters>"),
    function('<parameter=path>\na\n</parameter>\n{"count": 3}'),
    function('<parameter=path>\na\n</parameter>\n<parameters>{"count": 3}</parameters>'),
    function('{"path": "a"}\n<parameter=count>\n3\n</parameter>'),
    function(f"<arguments>{JSON}</arguments>"),
    function(f'{{"name": "save", "arguments": {JSON}}}'),
    wrapped("{'name': 'save', 'arguments': {'path': 'a', 'count': 3,},}"),
    wrapped(f'{{name: "save", parameters: {JSON}}}'),
    wrapped(f'{{"name": "save", "arguments": {JSON}'),
    wrapped(f'{{"name": "save", "arguments": {JSON}}}}}'),
    wrapped(f'[{{"type": "function", "function": {{"name": "save", "arguments": {JSON}}}}}]'),
    wrapped(f'```json\n{{"name": "save", "arguments": {JSON}}}\n```'),
    wrapped('{"name": "save", "path": "a", "count": 3}'),
    wrapped(r'{"name": "save", "arguments": "{\"path\": \"a\", \"count\": 3}"}'),
    wrapped(r'{"name": "save", "arguments": {\"path\": \"a\", \"count\": 3}}'),
    wrapped(f"function: save\narguments: {JSON}"),
    wrapped('function: save\narguments: "{\\"path\\": \\"a\\", \\"count\\": 3}"'),
    f'<tool_call>{{"name": "save", "arguments": {JSON}}}',
]


@pytest.mark.parametrize("text", RECOVERED)
def test_drift_is_repaired_and_reported(text):
    reply = read(f"Now.\n{text}\nDone.", TOOLS)
    assert (calls(reply), reply.content) == ([("save", ARGUMENTS)], "Now.\nDone.")
    assert reply.problems and all(problem.repaired for problem in reply.problems)


@pytest.mark.parametrize(
    ("key", "raw", "value", "code"),
    [
        ("count", "3.0", 3, None),
        ("count", "three", "three", "wrong_type"),
        ("count", "007", "007", "wrong_type"),
        ("count", "5000", 5000, "invalid_value"),
        ("unit", '"feet"', "feet", "loose_value"),
        ("unit", "yards", "yards", "invalid_value"),
        ("tags", "['a', \"it's\", 'x\\x41\\d',]", ["a", "it's", "xA\\d"], "loose_value"),
        ("tags", r"[\"a\"]", ["a"], "loose_value"),
        ("tags", '["a", b]', '["a", b]', "wrong_type"),
        ("tags", '["a"] and more', '["a"] and more', "wrong_type"),
        ("tags", '["a", "b"', '["a", "b"', "wrong_type"),
        ("either", '["a"]', ["a"], None),
        ("either", "[1]", "[1]", "read_as_string"),
        ("either", '["a", "b"]', ["a", "b"], "invalid_value"),
        ("untyped", '{"a": "1"}', {"a": "1"}, "wrong_type"),
        ("either", "12", "12", None),
        ("free", '{"a": 1}', {"a": 1}, None),
        ("free", "None", None, None),
        ("free", "(1, 2)", "(1, 2)", None),
        ("bogus", "1", 1, "undeclared_key"),
        ("title", "<svg>\n<count>1</count>\n</svg>", "<svg>\n<count>1</count>\n</svg>", None),
        ("title", "a\n</title>", "a\n</title>", None),
        ("title", f"Like:\n{CALL}\nSee?", f"Like:\n{CALL}\nSee?", None),
        ("title", "It ends at\n</parameter>\nalone.", "It ends at\n</parameter>\nalone.", "closer_in_value"),
    ],
)
def test_values(key, raw, value, code):
    reply = read(render_call("save", {"path": "a", key: raw}), TOOLS)
    assert (calls(reply), codes(reply)) == ([("save", {"path": "a", key: value})], [code] if code else [])


@pytest.mark.parametrize(
    "text",
    [
        f"~~~\n{CALL}\n~~~",
        f"````\n```\n{CALL}\n```\n{CALL}\n````",
        f"```\n{CALL}",
        "- Step:\n\n    ```\n    " + CALL.replace("\n", "\n    ") + "\n    ```",
        "> ```\n> " + CALL.replace("\n", "\n> ") + "\n> ```",
        f"Like `{CALL}` here.",
        f"Like `` ` {INLINE}``",
        f"You write <tool_call>{INLINE}</tool_call> to save.",
        f'Write: "{INLINE}".',
        "<function=save> names the tool.",
        "<tool_call> opens a call, which ends with </tool_call>",
        "It all begins with <tool_call>",
        '<function name="other">\n<parameter name="a">1</parameter>\n</function>',
        f'{{"name": "save", "arguments": {JSON}}}',
    ],
)
def test_mentions_stay_text(text):
    reply = read(text, TOOLS)
    assert (reply.calls, reply.content, reply.problems) == ([], text, [])


@pytest.mark.parametrize("lead", ["A stray ` mark.\n", "```\nx\n```\n", "> ```\n> x\n\n", "Use `a`. ", "a \\` b\n"])
def test_code_that_has_ended_hides_no_call(lead):
    assert calls(read(lead + render_call("save", {"path": "`a`"}), TOOLS)) == [("save", {"path": "`a`"})]


@pytest.mark.parametrize(
    "block",
    [
        wrapped("save(path='a')"),
        wrapped('{"name": "save", "arguments": {"path": "a" "count": 3}}'),
        wrapped('{"name": "save", "arguments": {"path": "a"}, "count": 3}'),
        wrapped('{"name": "save", "arguments": {"path": "a"}}, "count": 3}'),
        wrapped('{"arguments": {}}'),
        function("<parameter=path>\na\n</parameter>\ncount: 3"),
        function("<parameter=path>\na\n</parameter>\n<parametre count\n3\n</parameter>"),
        function("<parameter=path>\na\n</parameter>\nand be careful"),
        function('<parameter name="path" value="a"/>'),
        function("<parameter=path>\na/parameter>"),
        function("<parameter=path>\na\n</parameter>\n</other>"),
    ],
)
def test_an_unreadable_block_comes_back_as_content(block):
    reply = read(f"{block}\n{CALL}", TOOLS)
    assert (calls(reply), reply.content, codes(reply)) == ([("save", ARGUMENTS)], block, ["unreadable_call"])


@pytest.mark.parametrize("body", [f"function: save\narguments: {JSON}", f'{{"name": "save", "arguments": {JSON}}}'])
def test_a_cut_json_call_leaks_nothing(body):
    for length in range(len(body)):
        reply = read("<tool_call>\n" + body[:length], TOOLS, cut=True)
        assert (reply.calls, reply.content, codes(reply)) == ([], "", ["cut_call"])


def test_a_call_that_another_interrupts_is_cut():
    reply = read("<tool_call>\n<function=save>\n<parameter=path>\nb\n</parameter>\n" + CALL, TOOLS)
    assert (calls(reply), reply.content, codes(reply)) == ([("save", ARGUMENTS)], "", ["cut_call"])


def test_a_problem_says_where_and_what():
    text = "Now.\n" + CALL.replace("<parameter=count>", " <parameter count>")
    problem = next(problem for problem in read(text, TOOLS).problems if problem.code == "drifted_opener")
    assert (problem.offset, problem.line, problem.column) == (text.index("<parameter count>"), 7, 2)
    assert (problem.tool, problem.key, problem.expected) == ("save", "count", "<parameter=KEY>")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n", ["empty_turn"]),
        (CALL * 3, ["repeated_call"]),
        (render_call("save", {}), ["missing_key"]),
        (CALL.replace("<parameter=count>", "<parameter=path>"), ["repeated_key"]),
    ],
)
def test_reports(text, expected):
    assert codes(read(text, TOOLS)) == expected


def test_a_slow_pattern_is_given_up():
    tools = [tool(v=STR | {"pattern": "^(a|aa)+$"}, w=STR | {"pattern": "((a{999}){999}){999}"})]
    reply = parse(render_call("t", {"v": "a" * 80 + "!", "w": "a"}), read_tools(tools))
    assert (codes(reply), reply.calls[0].outcome) == (["unchecked_call"], "clean")


@pytest.mark.parametrize("value", ["[" * 5000, "[" * 5000 + "]" * 5000, "9" * 10_000, "1e999", "\ud800"])
def test_hostile_values_are_passed_on(value):
    reply = read(render_call("save", {"path": "a", "count": value, "tags": value, "free": value}), TOOLS, steps=[50])
    assert [call.outcome for call in reply.calls] == ["failed"]
    reply.calls[0].arguments.encode()


def test_reasoning_without_a_reasoning_parser_is_content():
    reply = read(f"<think>\n{CALL}\nNo.\n</think>\n\nFine.", TOOLS, reasoning="optional", split_reasoning=False)
    assert (reply.calls, reply.content) == ([], f"<think>\n{CALL}\nNo.\n</think>\n\nFine.")


@pytest.mark.parametrize(("after", "cut"), [("</think>\n\nNo.", False), ("", True), ("\n</think>\n\n", True)])
def test_a_draft_stays_reasoning(after, cut):
    reply = read(f"Hm.\n{CALL}{after}", TOOLS, cut, reasoning="open")
    assert (reply.calls, reply.reasoning.strip()) == ([], f"Hm.\n{CALL}")


def sent_after(text, kind=ArgumentFragment, **options):
    parser = Parser(read_tools(TOOLS), **options)
    return "".join(event.text for char in text for event in events_of(parser.feed(char), kind))


def test_values_and_prose_stream_as_they_are_written():
    head = "<tool_call>\n<function=save>\n<parameter=count>\n3\n</parameter>\n<parameter="
    assert sent_after(head + "path>\nif a < b:\n  go") == '{"count": 3, "path": "if a < b:\\n  go'
    assert sent_after(head + 'tags>\n["x", "y') == '{"count": 3, "tags": ["x", "y'
    assert sent_after(head + "either>\nplain words") == '{"count": 3, "either": "plain words'
    assert sent_after(head + "path>\nsome", whole_calls=True) == ""
    assert sent_after("a < b and `c", Text) == "a < b and `c"
    assert sent_after("Hm, <b", Reasoning, reasoning="open") == "Hm, <b"


def test_each_cause_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "problems.md").read_text("utf-8")
    assert [code for code in CAUSES if f"| `{code}` |" not in page] == []
