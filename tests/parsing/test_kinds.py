"""Neighbours of the kinds in outputs.jsonl, the problems that are reported, and how a call streams."""

import logging
import re
from typing import get_args

import pytest

from hermes_xml.grammar import read_tools, render_call
from hermes_xml.parsing import CAUSES, ArgumentFragment, Code, Parser, Reasoning, Text, parse
from tests.grammar.masks import tool
from tests.parsing.reading import calls, codes, events_of, read, refused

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
        power={"enum": ["mW", "Watt", "WATT"]},
        steps={"items": {"properties": {"state": {"enum": ["done"]}, "note": STR}}, "type": "array"},
    )
]
ARGUMENTS = {"path": "a", "count": 3}
CALL = render_call("save", ARGUMENTS)
JSON = '{"path": "a", "count": 3}'
INLINE = "<function=save><parameter=path>a</parameter><parameter=count>3</parameter></function>"
KEYLESS = ["<parameter=", "<parameter=>", "<parameter>", "<parameter", '<parameter name="">', "<param>"]


def wrapped(body):
    return f"<tool_call>\n{body}\n</tool_call>"


def function(body):
    return wrapped(f"<function=save>\n{body}\n</function>")


def with_opener(opener):
    return CALL.replace("<parameter=count>", opener)


def with_head(head):
    return CALL.replace("<function=save>", head)


def with_closer(closer):
    return CALL.replace("a\n</parameter>", closer)


def with_count(parameter):
    return CALL.replace("<parameter=count>\n3\n</parameter>", parameter)


# The codes that are reported, and the texts that get just those.
RECOVERED = {
    "drifted_opener": [
        with_opener('<parameter="count">'),
        with_opener("<parameter name='count' type=\"integer\">"),
        with_opener("<parameter=count"),
        with_opener("parameter=count>"),
        with_opener("<Parameter=count>"),
        with_opener("<parameter(count)>"),
        with_opener("<paramter=count>"),
        with_opener("<=count>"),
        with_opener('<="count">'),
        with_opener('<parameter=count type="integer">'),
        with_head("function=save>"),
        with_head("<function=save"),
        with_head('<invoke name="save">'),
        with_head("<parameter=save>"),
        with_head("<name>save</name>"),
        with_head("<tool_name>\nsave\n</tool_name>"),
        with_head("<function_name>save</function_name>"),
        with_head("<parameter=name>\nsave\n</parameter>"),
        with_head("<save>"),
        with_count("<parameter=count=3>"),
        with_count('<parameter=count="3">'),
        with_count('<parameter name="count" value="3"/>'),
    ],
    "drifted_opener layout": [
        with_opener("<parameter=<count>>"),
        with_head("<function<save>>"),
        with_head("save"),
        with_head('{"name": "save",'),
        with_head('{"name": "save"}'),
        with_head('{"name": "save", "arguments": {'),
        with_head('{"function=save>'),
        with_head("function: save"),
        with_count("<parameter=count=3</parameter>"),
        with_count("<parameter=count: 3\n</parameter>"),
    ],
    "drifted_opener layout extra_tag": [
        with_head("<function=save</function>"),
        with_head("<function=save</parameter>"),
    ],
    "drifted_opener missing_wrapper": [
        with_head(head).removeprefix("<tool_call>\n") for head in ("<parameter=save>", '<invoke name="save">')
    ],
    "drifted_opener drifted_closer": [CALL.replace("tool_call>", "function_call>")],
    "drifted_closer": [
        with_closer("a\n</parameters>"),
        with_closer("a\n/parameter>"),
        with_closer("a\n<parameter/>"),
        with_closer("a</path>"),
        with_closer("a\n<parameter>"),
        with_closer("a\n</>"),
        CALL.replace("</function>", "</function"),
        CALL.replace("</function>", "</save>"),
        CALL.replace("</function>", "</call_block>"),
    ],
    "drifted_closer layout": [with_closer("a\n</parameter<path>>")],
    "drifted_closer extra_tag": [CALL.replace("3\n", "3\n</count>\n")],
    "missing_wrapper": [CALL.removeprefix("<tool_call>\n")],
    "missing_closer": [with_closer("a"), CALL.replace("</function>\n", ""), CALL.removesuffix("\n</tool_call>")],
    "missing_closer layout": [function("<parameter=path>a<parameter=count>3")],
    "missing_closer extra_tag": [CALL.replace("</function>", "</function>\n</call_block>")],
    "missing_closer child_tag layout": [function("<parameter=path>\na\n<count>3</count>")],
    "layout": [
        with_opener("<parameter=count>>"),
        with_opener("<parameter=count> "),
        with_head("<function=save>>"),
        with_closer("a\n</parameter>>"),
        with_closer("a</parameter>"),
        CALL.replace("\n<", "\n\n<").replace("\n\n</parameter>", "\n</parameter>"),
        CALL.replace("\n", " "),
        f"<tool_call>{INLINE}</tool_call>",
    ],
    "extra_tag": [
        with_opener("<parameter=count>\n<parameter=count>"),
        "<tool_call>\n" + CALL,
        CALL + "\n</answer>",
        *(
            with_closer(f"a\n</parameter>\n{stub}")
            for stub in ("<", "<\n<", "</", "<param", "<\n</parameter>", "<parameter=>\n</parameter>")
        ),
        with_head("<function=save>\n<\n</parameter>"),
        CALL.replace("</function>", "<\n</function>"),
        CALL.replace("</function>", "</function>\n<"),
    ],
    "extra_tag layout": [
        CALL.replace("</function>", "</function>\n</function>"),
        with_opener("</function>\n<parameter=count>"),
        with_closer("a</parameter></function>"),
        *(with_closer(f"a</parameter>{gap}</parameter>") for gap in ("\n", " \n", "\n\n")),
    ],
    "json_body": [
        function('<parameter=path>\na\n</parameter>\n{"count": 3}'),
        function('{"path": "a"}\n<parameter=count>\n3\n</parameter>'),
        function(f'{{"name": "save", "arguments": {JSON}}}'),
        function(f"<parameter=arguments>\n{JSON}\n</parameter>"),
    ],
    "json_body extra_tag": [function(f"<parameter>\n{JSON}\n</parameter>")],
    "json_body layout": [
        function('<parameter=path>\na\n</parameter>\n<parameters>{"count": 3}</parameters>'),
        function(f"<arguments>{JSON}</arguments>"),
    ],
    "json_body child_tag layout": [function("<parameters>\n<path>a</path>\n<count>3</count>\n</parameters>")],
    "json_call": [
        wrapped("{'name': 'save', 'arguments': {'path': 'a', 'count': 3,},}"),
        wrapped(f'{{name: "save", parameters: {JSON}}}'),
        wrapped(f'{{"name": "save", "arguments": {JSON}'),
        wrapped(f'{{"name": "save", "arguments": {JSON}}}}}'),
        wrapped(f'[{{"type": "function", "function": {{"name": "save", "arguments": {JSON}}}}}]'),
        wrapped(f'```json\n{{"name": "save", "arguments": {JSON}}}\n```'),
        *(
            wrapped(f'{{{head}, "arguments": {JSON}}}')
            for head in ('"name="save"', '"function=save"', '\n "name"="save"')
        ),
        *(wrapped(f'{{"name="save", {label}{JSON}}}') for label in ('"arguments=', '"arguments"=')),
        wrapped('{"name": "save", "path": "a", "count": 3}'),
        wrapped(r'{"name": "save", "arguments": "{\"path\": \"a\", \"count\": 3}"}'),
        wrapped(r'{"name": "save", "arguments": {\"path\": \"a\", \"count\": 3}}'),
        wrapped(f"function: save\narguments: {JSON}"),
        wrapped('function: save\narguments: "{\\"path\\": \\"a\\", \\"count\\": 3}"'),
        f'<tool_call>{{"name": "save", "arguments": {JSON}}}',
    ],
}


@pytest.mark.parametrize(("expected", "text"), [(key, text) for key, texts in RECOVERED.items() for text in texts])
def test_drift_is_repaired_and_reported(expected, text):
    reply = read(f"Now.\n{text}\nDone.", TOOLS)
    assert (calls(reply), reply.content) == ([("save", ARGUMENTS)], "Now.\nDone.")
    assert set(codes(reply)) == set(expected.split())
    assert reply.calls[0].outcome == "repaired" or expected == "extra_tag"


@pytest.mark.parametrize(
    ("key", "raw", "value", "code"),
    [
        ("count", "3.0", 3, None),
        ("count", "three", "three", "wrong_type"),
        ("count", "007", "007", "wrong_type"),
        ("count", "5000", 5000, "invalid_value"),
        ("count", '"3"', 3, "loose_value"),
        ("count", "3 days", "3 days", "wrong_type"),
        ("unit", "Feet", "feet", "enum_case"),
        ("unit", "Feat", "Feat", "invalid_value"),
        ("power", "mw", "mw", "invalid_value"),
        ("power", "watt", "watt", "invalid_value"),
        ("steps", '[{"state": "DONE", "note": "DONE"}]', [{"state": "done", "note": "DONE"}], "enum_case"),
        ("title", '<param name="count">How many.</param>', '<param name="count">How many.</param>', None),
        ("title", '<param name="count">\n3\n</param>', '<param name="count">\n3\n</param>', None),
        ("title", "a</parameter>\n<count>3</count>", "a</parameter>\n<count>3</count>", None),
        ("title", f"It ends with </tool_call>. So:\n{INLINE}", f"It ends with </tool_call>. So:\n{INLINE}", None),
        ("title", "<function=</parameter><parameter=", "<function=</parameter><parameter=", None),
        ("title", "a\n<parameter count>3", "a\n<parameter count>3", "opener_in_value"),
        ("title", "a</parameter> <parameter=count>\n3", "a</parameter> <parameter=count>\n3", "opener_in_value"),
        ("title", f"x = '{INLINE}'", f"x = '{INLINE}'", None),
        ("unit", '"feet"', "feet", "loose_value"),
        ("unit", "yards", "yards", "invalid_value"),
        ("tags", "['a', \"it's\", 'x\\x41\\d',]", ["a", "it's", "xA\\d"], "loose_value"),
        ("tags", r"[\"a\"]", ["a"], "loose_value"),
        ("tags", '["a", b]', '["a", b]', "wrong_type"),
        ("tags", '["a"] and more', '["a"] and more', "wrong_type"),
        ("tags", '["a", "b', '["a", "b', "wrong_type"),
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
        ("title", "It ends with </parameter>", "It ends with </parameter>", None),
        ("title", "<parameter=k>7</parameter>", "<parameter=k>7</parameter>", None),
        ("title", "a\n<", "a\n<", None),
        ("steps", '[{"note": "a"}, {"note": "b"\n]', [{"note": "a"}, {"note": "b"}], "loose_value"),
        ("steps", '[{"note": "a", {"note": "b"}]', '[{"note": "a", {"note": "b"}]', "wrong_type"),
        ("steps", '[{"note": ]', '[{"note": ]', "wrong_type"),
        ("title", "a\n</title>", "a\n</title>", None),
        ("title", f"Like:\n{CALL}\nSee?", f"Like:\n{CALL}\nSee?", None),
        ("title", "It ends at\n</parameter>\nalone.", "It ends at\n</parameter>\nalone.", "closer_in_value"),
    ],
)
def test_values(key, raw, value, code):
    reply = read(render_call("save", {"path": "a", key: raw}), TOOLS)
    assert (calls(reply), codes(reply)) == ([("save", {"path": "a", key: value})], [code] if code else [])


@pytest.mark.parametrize("key", ["count", "unit", "tags"])
@pytest.mark.parametrize("raw", ["", "None", "null"])
def test_an_optional_key_that_is_left_empty_is_left_out(key, raw):
    reply = read(render_call("save", {key: raw, "path": "a"}), TOOLS)
    assert (calls(reply), codes(reply)) == ([("save", {"path": "a"})], ["left_empty"])


@pytest.mark.parametrize(
    ("value", "kept"),
    [('x <parameter name="k">7', "</parameter>"), ("grep '<parameter=k>' f", ""), ("Use <parameter=k>.\nOk", "")],
)
def test_a_glued_closer_is_kept_only_for_a_pair_inside_the_value(value, kept):
    reply = read(with_closer(f"{value}</parameter>"), TOOLS)
    assert calls(reply) == [("save", ARGUMENTS | {"path": value + kept})]


@pytest.mark.parametrize(
    "value",
    [
        "Set:\n<parameter=k>7</parameter>",
        "<parameter=k>7</parameter>\n<parameter=m>8</parameter>",
        "<parameter=k>7 </parameter>",
        "<param>7</param>",
        "<path>7</path>",
    ],
)
@pytest.mark.parametrize("closer", ["", "\n</parameter>"])
def test_a_pair_inside_a_value_keeps_its_closer(value, closer):
    assert calls(read(with_closer(value + closer), TOOLS)) == [("save", ARGUMENTS | {"path": value})]
    last = function(f"<parameter=path>\n{value}{closer}")
    assert calls(read(last, TOOLS)) == [("save", {"path": value})]


def test_a_pair_on_one_line_is_a_parameter_if_its_key_is_declared():
    assert calls(read(function("<parameter=path>\na\n<parameter=count>3</parameter>"), TOOLS)) == [("save", ARGUMENTS)]


def test_a_lone_drifted_opener_is_text_only_if_its_key_is_given_elsewhere():
    value = "a\n<parameter count>\n3"
    assert calls(read(render_call("save", {"path": value}), TOOLS)) == [("save", ARGUMENTS)]
    for arguments in ({"path": value, "count": 4}, {"count": 4, "path": value}):
        assert calls(read(render_call("save", arguments), TOOLS)) == [("save", arguments)]


@pytest.mark.parametrize("between", ["", "\n", "\nAnd then:\n"])
@pytest.mark.parametrize(
    "ending",
    ["</parameter></function></tool_call>", "</parameter></function>", "\n</tool_call>", "</function></tool_call>"],
)
@pytest.mark.parametrize(
    "second",
    [
        CALL,
        f"<tool_call>{INLINE}</tool_call>",
        CALL.replace("<tool_call>\n", "<tool_call>"),
        CALL.replace(">\n<parameter=path", "><parameter=path"),
        CALL.replace("<parameter=", "<parameter "),
        wrapped(f'{{"name": "save", "arguments": {JSON}}}'),
    ],
)
def test_nothing_moves_from_one_call_into_another(ending, between, second):
    reply = read(f"<tool_call><function=save>\n<parameter=path>\nold{ending}{between}{second}", TOOLS)
    may_all_be_the_string = between.strip() and "</parameter>" not in ending
    read_so = [(name, arguments) for name, arguments, _ in refused(reply)] if may_all_be_the_string else calls(reply)
    assert read_so == [("save", {"path": "old"}), ("save", ARGUMENTS)]


def test_a_later_call_does_not_change_how_an_earlier_one_is_read():
    first = with_closer("a").replace("<parameter=count>", "<parameter count>").replace("\n</tool_call>", "</tool_call>")
    assert calls(read(f"{first}\n{CALL}", TOOLS)) == [("save", ARGUMENTS)] * 2


@pytest.mark.parametrize("opener", ["<parameter=path=>", "<parameter=path:>", "<parameter=path: string>"])
def test_no_value_is_guessed_out_of_an_opener(opener):
    assert "missing_key" in codes(read(function(f"{opener}a</parameter>"), TOOLS))


@pytest.mark.parametrize("head", ["<function>save</function>", "<function=save</function>"])
@pytest.mark.parametrize("body", [JSON, f"<arguments>{JSON}</arguments>"])
def test_arguments_after_an_early_closer_are_the_calls(head, body):
    assert calls(read(wrapped(f"{head}\n{body}"), TOOLS)) == [("save", ARGUMENTS)]


def test_a_lone_surrogate_in_a_key_can_be_sent():
    reply = read(wrapped(r'{"name": "save", "arguments": {"path": "a", "\ud800": 1}}'), TOOLS)
    assert [(problem.code, problem.key.encode()) for problem in reply.problems[1:]] == [("undeclared_key", rb"\ud800")]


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
        function('<parameter name="other" value="a"/>'),
        function("<parameter=path>\na</parameter>\n<parameter>\nb\n</parameter>"),
        wrapped("<name>save</name>\n<path>a</path>\n<name>save</name>\n<path>b</path>"),
        wrapped(f'{{"name": "drop", "arguments": {{}}, "name": "save", "arguments": {JSON}}}'),
        *(function(f"<parameter=path>\na\n</parameter>\n{opener}\nb\n</parameter>") for opener in KEYLESS),
        wrapped('{"name": "save", "arguments": {"path": "a"}}\n<parameter=count>\n3\n</parameter>'),
        function("<parameter=path>\na/parameter>"),
        function("<parameter=path>\na\n<"),
        function("<parameter=path>\na\n</parameter>\n</other>"),
    ],
)
def test_an_unreadable_block_comes_back_as_content_and_stops_the_next_call(block):
    reply = read(f"{block}\n{CALL}", TOOLS)
    assert (reply.calls, reply.content, codes(reply)) == ([], block, ["unreadable_call", "after_refused_call"])
    assert refused(reply) == [("save", ARGUMENTS, "after_refused_call")]


@pytest.mark.parametrize("body", [f"function: save\narguments: {JSON}", f'{{"name": "save", "arguments": {JSON}}}'])
def test_a_cut_json_call_leaks_nothing(body):
    for length in range(len(body)):
        reply = read("<tool_call>\n" + body[:length], TOOLS, cut=True)
        assert (reply.calls, reply.content, codes(reply)) == ([], "", ["cut_call"])


@pytest.mark.parametrize(("path", "runs"), [("a", [("save", ARGUMENTS)]), ("b", [])])
def test_a_call_that_another_interrupts_is_cut_and_only_its_own_rewrite_runs(path, runs):
    reply = read(f"<tool_call>\n<function=save>\n<parameter=path>\n{path}\n</parameter>\n{CALL}", TOOLS)
    assert (calls(reply), reply.content, refused(reply)[0]) == (runs, "", ("save", {"path": path}, "cut_call"))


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
def test_a_call_in_the_reasoning_stays_there(after, cut):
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


def test_a_fault_in_the_parser_loses_no_text_and_logs_its_traceback(monkeypatch, caplog):
    monkeypatch.setattr("hermes_xml.parsing.call.check", lambda *_: 1 / 0)
    logging.getLogger("vllm.hermes_xml.parsing").addHandler(caplog.handler)  # vLLM's logger does not propagate
    try:
        reply = parse(f"Now.{CALL}", read_tools(TOOLS))
    finally:
        logging.getLogger("vllm.hermes_xml.parsing").removeHandler(caplog.handler)
    assert (reply.content, codes(reply)) == (f"Now.{CALL}", ["internal_error"])
    assert "ZeroDivisionError" in caplog.text


def test_each_cause_is_documented(pytestconfig):
    assert set(CAUSES) == set(get_args(Code))
    page = (pytestconfig.rootpath / "docs" / "problems.md").read_text("utf-8")
    listed = [re.findall(r"^- `(\w+)`:", half, re.MULTILINE) for half in page.split("\n## Failures\n")]
    assert [sorted(half) for half in listed] == [
        sorted(code for code, cause in CAUSES.items() if cause.repaired is repaired) for repaired in (True, False)
    ]
