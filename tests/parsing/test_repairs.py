"""Repairs that keep a call's meaning, each beside the lookalikes that are passed on as written."""

import pytest

from tests.parsing.reading import calls, codes, read, refused
from tests.samples import call, tool

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
SWAP = {"type": "object", "properties": {"was": TEXT}}
ARRAYS = {"swaps": SWAP, "words": TEXT, "numbers": INTEGER, "rooms": {"enum": ["great hall"]}}
EDIT = tool("edit", {key: {"type": "array", "items": items} for key, items in ARRAYS.items()} | {"swap": SWAP})


@pytest.mark.parametrize(
    ("key", "written", "meant"),
    [
        *(("swaps", f'[{{"was": "a"{end}', [{"was": "a"}]) for end in ("}", "]", "}}]", "}]]", "}}", "})", "}]}")),
        ("swaps", '[\n  {"was": "a"}\n  }\n]', [{"was": "a"}]),
        ("numbers", "[1, 2", [1, 2]),
        ("swaps", r'"[{\"was\": \"a\"}]"', [{"was": "a"}]),
        ("swap", r'"{\"was\": \"a\"}"', {"was": "a"}),
        ("swaps", '{"was": "a"}', [{"was": "a"}]),
        ("numbers", "7", [7]),
        ("words", "7", ["7"]),
        ("words", "src/a.py", ["src/a.py"]),
        ("words", '"two words"', ["two words"]),
        ("rooms", "great hall", ["great hall"]),
    ],
)
def test_an_array_is_repaired(key, written, meant):
    reply = read(call("edit", **{key: written}), [EDIT])
    assert (calls(reply), codes(reply)) == ([("edit", {key: meant})], ["loose_value"])


@pytest.mark.parametrize(
    ("key", "written"),
    [
        *(("words", text) for text in ("a, b", "git status", '["a",', '["a", "b', "[", "a\nb")),
        ("swaps", '[{"was": "a"'),
        ("swaps", '{"was": "a"}, {"was": "b"}'),
        ("numbers", "seven"),
    ],
)
def test_what_could_mean_something_else_is_passed_on(key, written):
    reply = read(call("edit", **{key: written}), [EDIT])
    assert (calls(reply), codes(reply)) == ([("edit", {key: written})], ["wrong_type"])


def test_a_name_takes_the_letter_case_of_the_one_tool_that_it_matches():
    reply = read(call("Edit", numbers=[1]), [EDIT])
    assert (calls(reply), codes(reply)) == ([("edit", {"numbers": [1]})], ["name_case"])
    assert calls(read('<tool_call>\n{"name": "EDIT", "arguments": {}}\n</tool_call>', [EDIT])) == [("edit", {})]
    assert codes(read(call("Edit"), [EDIT, tool("EDIT", {})])) == ["undeclared_tool"]


@pytest.mark.parametrize("echo", ["parameter>", "parameter=", "param ", "name>", "key:"])
def test_a_word_echoed_before_a_key_is_dropped(echo):
    reply = read(call("edit", **{f"{echo}numbers": [1]}), [EDIT])
    assert (calls(reply), codes(reply)) == ([("edit", {"numbers": [1]})], ["drifted_opener"])


def test_a_key_of_the_tool_is_no_echo():
    text = "<function=t>\n<parameter=name>path>\n</parameter>\n</function>"
    assert calls(read(text, [tool("t", {"name": TEXT, "path": TEXT})])) == [("t", {"name": "path>"})]


ROW = {"type": "object", "properties": {"id": INTEGER, "tag": TEXT | {"default": "é"}}, "required": ["id", "tag"]}
FILLED = {
    "limit": (INTEGER | {"default": 10}, 10),
    "after": ({"type": ["string", "null"]}, None),
    "owner": ({"anyOf": [TEXT, {"type": "null"}]}, None),
    "sort": ({"anyOf": [TEXT, {"type": "null"}], "default": "date"}, "date"),
    "unit": ({"$ref": "#/$defs/Unit"}, "m"),
}


def search(strict):
    properties = {key: schema for key, (schema, _) in FILLED.items()}
    properties |= {"rows": {"type": "array", "items": {"$ref": "#/$defs/Row"}}, "page": INTEGER | {"default": 1}}
    declared = tool("search", properties, [*FILLED, "rows"], strict=strict)
    declared["function"]["parameters"]["$defs"] = {"Row": ROW, "Unit": {"enum": ["m"], "default": "m"}}
    return [declared]


def test_a_strict_tool_gets_the_required_keys_that_have_a_default_or_take_null():
    reply = read(call("search", rows='[{"id": 1}]'), search(strict=True))
    filled = {key: value for key, (_, value) in FILLED.items()}
    assert calls(reply) == [("search", {"rows": [{"id": 1, "tag": "é"}], **filled})]
    assert set(codes(reply)) == {"default_value"}


def test_no_other_key_is_made_up():
    assert calls(read(call("search", rows="[]"), search(strict=False))) == [("search", {"rows": []})]
    assert refused(read(call("search"), search(strict=True)))[0][2] == "missing_key"
