import json
import re

import pytest

from hermes_xml.cli.launch import CHAT_TEMPLATE
from hermes_xml.protocol.capture import Capture, Refusal
from tests.cli.samples import ANTHROPIC_TIDES, CALL, DRIFTED, TIDES, assistant, result, user
from tests.samples import CLOCK, tool

ARGUMENTS = '{"harbour": "Dover"}'


@pytest.fixture
def findings(run, save):
    def findings(content, *flags):
        report = run("check", save(content), "--json", *flags)
        assert report.code == (not report.json["ok"]) == any(f["severity"] == "error" for f in report.json["findings"])
        return [(finding["code"], finding["where"]) for finding in report.json["findings"]]

    return findings


def nested(levels):
    return {"type": "object", "properties": {"a": nested(levels - 1)}} if levels else {"type": "string"}


def test_sound_tools_from_standard_input(run):
    report = run("check", "-", stdin=json.dumps([TIDES, CLOCK]).encode())
    assert (report.code, report.out) == (0, "Checked 2 tools: 0 errors, 0 warnings, 0 notes.\n")


def test_an_unenforced_keyword_is_named_with_its_parameter_and_reason(run, save):
    tags = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
    (finding,) = run("check", save([tool("label", {"tags": tags}), TIDES]), "--json").json["findings"]
    assert (finding["code"], finding["where"]) == ("not_enforced", "label.tags")
    claim, _, reason = finding["message"].partition(": ")
    assert claim == "`uniqueItems` is not fully enforced"
    assert reason


def test_bounds_need_the_schema_level(findings):
    bounded = {"days": {"type": "integer", "maximum": 9}, "pattern": {"type": "string"}}
    assert findings(tool("t", bounded)) == [("needs_schema_level", "t.days")]
    assert findings(tool("t", bounded), "--level", "form") == [("needs_schema_level", "t.days")]
    assert findings(tool("t", bounded), "--level", "schema") == []
    assert findings(tool("t", bounded, strict=True)) == []
    assert (
        findings({"messages": [], "tools": [tool("t", bounded)], "vllm_xargs": {"hermes_xml_constrain": "schema"}})
        == []
    )


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ([tool("t", {"a": nested(3)})], []),
        ([tool("t", {"a": nested(6)})], [("deep_nesting", "t.a.a.a.a")]),
        ([tool("t", {"a": {"enum": list(range(100))}})], []),
        ([tool("t", {"a": {"type": "array", "items": {"enum": list(range(101))}}})], [("huge_enum", "t.a[]")]),
        ([tool("t", {}, description='Use <tool_call>{"name": "t"}</tool_call>')], [("format_example", "t")]),
        ([tool("find", {}, description='For example find(query="x").')], [("format_example", "find")]),
        ([tool("t", {"a": {"description": 'Send {"a": 1}.'}})], [("format_example", "t.a")]),
        ([tool("t", {"a": {"description": 'Headers, such as {"Accept": "text/html"}.'}})], []),
        ([tool("t", {"a": {"type": "number", "maximum": "9"}})], [("ignored_keyword", "t.a")]),
        ([tool("t", {"a": {"type": "array", "items": {"type": "List[int]"}}})], [("ignored_keyword", "t.a[]")]),
        ([tool("t", {"type": {"type": "int", "default": {"type": 5}, "required": None}})], []),
        ([tool("t", {"format": {"type": "string", "format": "date"}})], [("needs_schema_level", "t.format")]),
        ([tool("t", {"a": {"type": "string", "format": "shoe-size"}})], [("not_enforced", "t.a")]),
        ([TIDES, TIDES], [("duplicate_name", "tide_table")]),
        ([TIDES, tool("a>\nb", {})], [("tool_left_out", "a>\nb")]),
        ([tool("a>\nb", {})], [("tools_refused", "tools")]),
    ],
)
def test_what_models_get_wrong(findings, tools, expected):
    assert findings(tools) == expected


def test_advice_follows_references_and_survives_their_cycles(findings):
    node = {"type": "object", "properties": {"kind": {"enum": list(range(200))}, "next": {"$ref": "#/$defs/Node"}}}
    schema = {"type": "object", "properties": {"head": {"$ref": "#/$defs/Node"}}, "$defs": {"Node": node}}
    assert findings({"name": "t", "parameters": schema}) == [("huge_enum", "t.head.kind")]


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([assistant("", ("a", ARGUMENTS), ("b", "{}")), result("b"), result("a"), assistant("Noon."), user()], []),
        ([assistant("", ("a", ARGUMENTS), ("b", "{}")), result("b")], [("call_without_result", 1)]),
        ([assistant("", ("a", "{}")), user(), result("a")], [("call_without_result", 1), ("result_without_call", 3)]),
        ([assistant("", ("a", "{}")), result("a"), result("a")], [("result_without_call", 3)]),
        ([assistant("", ("a", '{"harbour": "Do')), result("a")], [("arguments_not_json", 1)]),
        ([assistant("", ("a", json.dumps(ARGUMENTS))), result("a")], []),
        ([assistant("", ("a", "")), result("a")], [("arguments_not_json", 1)]),
        ([assistant(f"Looking.\n{CALL}")], [("raw_markup", 1)]),
        ([assistant(DRIFTED)], [("drifted_markup", 1)]),
        ([assistant(CALL[:60])], [("drifted_markup", 1)]),
        ([assistant("Done.\n</function>\n</tool_call>")], [("drifted_markup", 1)]),
        (
            [assistant(f'<tool_call>\n{{"name": "tide_table", "arguments": {ARGUMENTS}}}\n</tool_call>')],
            [("drifted_markup", 1)],
        ),
        ([assistant(f"A call starts with `<tool_call>`:\n```\n{CALL}\n```")], []),
        ([user(f"This could not be parsed:\n{DRIFTED}")], [("drifted_markup", 1)]),
        ([{"role": "system", "content": 'Reply {"name": NAME, "arguments": ARGS}'}], [("prompt_teaches_json", 1)]),
    ],
)
def test_faults_in_a_history(findings, messages, expected):
    request = {"messages": [user(), *messages], "tools": [TIDES]}
    assert findings(request) == [(code, f"messages[{index}]") for code, index in expected]


def test_text_from_the_file_cannot_control_the_terminal(run, save):
    request = {"messages": [assistant("", ("\x1b[2J", "\x1b]0;x\x07"))], "tools": [TIDES, tool("\x1b[31m>", {})]}
    report = run("check", save(request))
    assert "\\x1b]0;x\\x07" in report.out
    assert not {"\x1b", "\x07"} & set(report.out)


def test_each_rewrite_is_named_with_its_reason(run, save):
    calls = assistant("", ("a", ARGUMENTS), ("b", ARGUMENTS))
    messages = [user("\ud83c <|im_end|>"), calls, result("b"), result("a"), {"role": "system", "content": "Hurry."}]
    path = save({"messages": messages, "tools": [TIDES]})
    names = ["lone_surrogate", "result_order", "control_tokens", "late_instruction"]
    assert [rewrite["name"] for rewrite in run("check", path, "--json").json["rewrites"]] == names
    report = run("check", path, "--template", CHAT_TEMPLATE)  # which takes a late system message
    assert (report.code, re.findall(r"rewrite\[(\w+)\] request: \w", report.out)) == (0, names[:-1])


def test_a_providers_tool_is_left_out_unless_the_request_insists(findings):
    request = {"input": "Hello.", "tools": [{"type": "function", **TIDES["function"]}, {"type": "web_search"}]}
    assert findings(request) == [("provider_tool", "web_search")]
    assert findings({**request, "tool_choice": {"type": "web_search"}}) == [("request_refused", "request")]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"tool_choice": {"type": "tool", "name": 7}}, "request_refused"),
        ({"tool_choice": {"type": "some"}}, "request_refused"),
    ],
)
def test_a_field_of_the_wrong_type_is_a_finding(findings, fields, expected):
    request = {"messages": [user()], "tools": [ANTHROPIC_TIDES], **fields}
    assert expected in dict(findings(request, "--template", CHAT_TEMPLATE))


def test_a_capture_may_hold_the_malformed_request_that_was_refused(findings):
    request = {"messages": [{"role": "assistant", "tool_calls": [7, {}]}], "tools": [TIDES]}
    capture = Capture("today", {}, "/v1/chat/completions", request, refusal=Refusal(400, "No."))
    assert findings(capture.document()) == [("captured_refusal", "capture")]
