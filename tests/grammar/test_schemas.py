"""For each kind of schema: values that the mask must allow, and values that it must block."""

import itertools
import json

import pytest

from hermes_xml.grammar import render_call
from tests.grammar.masks import Masked, tool, with_schema
from tests.parsing.reading import calls, read

INT, STR = {"type": "integer"}, {"type": "string"}
POINT = {"type": "object", "properties": {"x": INT, "y": INT}, "required": ["x"]}
CAT = {"type": "object", "properties": {"kind": {"const": "cat"}, "lives": INT}, "required": ["kind"]}
DOG = {"type": "object", "properties": {"kind": {"const": "dog"}, "name": STR}, "required": ["kind"]}
OWN_TAGS = [
    'END = "</parameter>"',
    "<tool_call>\n{}\n</tool_call>\nmore",
    '<f>\n  <parameter name="a">1</parameter>\n  <parameter name="b">2</parameter>\n</function>\n</f>',
    "x </parameter>",
    "a\n</parameters>",
    "a <|> b <| c",
]

VALUES = {
    "string": (STR, ["", " a ", "\n", "é\x00😀", "007", *OWN_TAGS], ["<|im_start|>", "a<|endoftext|>"]),
    "integer": (INT, [0, -7, 10**30], ["three", 1.5, "05", "", True]),
    "number": ({"type": "number"}, [0, -1.25, 1e-7, 1e22], ["1.", ".5", "NaN"]),
    "boolean": ({"type": "boolean"}, [True, False], ["yes", 1, None]),
    "type list": ({"type": ["integer", "null"]}, [1, None], ["a"]),
    "nullable": ({"type": "integer", "enum": [1], "nullable": True}, [1, None], [2]),
    "zod optional": ({"anyOf": [{"not": {}}, INT]}, [1], ["a"]),
    "enum": ({"enum": ["Québec", 'a"\\b', "", "x\ny", "\0", 2]}, ["Québec", 'a"\\b', "", "x\ny", "\0", 2], ["Qu", 3]),
    "lark in enum": ({"enum": ['" | value //', "@prose"]}, ['" | value //', "@prose"], ["anything"]),
    "large enum": ({"enum": [f"v{n}" for n in range(1000)]}, ["v0", "v999"], ["v1000"]),
    "contradicting enum": ({"type": "integer", "enum": [1, "a"]}, [1], ["a"]),
    "enum of the wrong type": ({"type": "array", "items": STR, "enum": ["a"]}, [["a"]], ["a"]),
    "const object": ({"const": {"a": [1], "b": None}}, [{"b": None, "a": [1]}], [{"a": [], "b": None}]),
    "sloppy type": ({"type": "int", "required": None, "minimum": "0"}, [-1], ["a"]),
    "unknown type": ({"type": "whatever"}, [1, "a", [{}]], []),
    "dangling reference": ({"$ref": "#/$defs/Gone"}, [1, "a"], []),
    "remote reference": ({"$ref": "https://example.invalid/a.json"}, [1], []),
    "object": (POINT, [{"y": 1, "x": 2}, {"x": 1}], [{"y": 1}, {"x": "a"}, {"x": 1, "z": 1}, '{"x": 1, "x": 2}']),
    "empty properties": ({"type": "object", "properties": {}}, [{}, {"a": [1, {"b": None}]}], [[]]),
    "typed extras": (
        POINT | {"additionalProperties": STR},
        [{"xx": "a", "x": 1, "": "b", "é y": "c"}],
        [{"x": 1, "y": "a"}, {"x": 1, "z": 1}],
    ),
    "pattern keys": (
        {"type": "object", "patternProperties": {"^x-": INT}, "additionalProperties": False},
        [{"x-a": 1}],
        [{"y": 1}, {"x-a": "a"}],
    ),
    "tagged union": ({"oneOf": [CAT, DOG]}, [{"name": "a", "kind": "dog"}], [{"kind": "cat", "name": "a"}]),
    "both of anyOf": ({"anyOf": [POINT, {"properties": {"z": INT}}]}, [{"x": 1, "z": 2}], []),
    "allOf": ({"allOf": [POINT, {"properties": {"z": INT}, "required": ["z"]}]}, [{"z": 1, "x": 1}], [{"x": 1}]),
    "dependency": (POINT | {"required": [], "dependencies": {"y": ["x"]}}, [{}, {"y": 1, "x": 1}], [{"y": 1}]),
    "conditional key": (POINT | {"if": {"required": ["y"]}, "then": {"required": ["z"]}}, [{"x": 1, "z": 1}], []),
    "free array": ({"type": "array"}, [[], [1, "a", [None]]], [{}, "[1,]"]),
    "strings in json": ({"items": STR, "type": "array"}, [["|a||b\n|", "é|", *OWN_TAGS]], [["<|im_start|>"], [1]]),
    "tuple": ({"type": "array", "prefixItems": [INT, STR], "items": False}, [[1, "a"], [1]], [["a"], [1, "a", 2]]),
    "old tuple": ({"type": "array", "items": [INT, STR], "minItems": 2}, [[1, "a", None]], [[1], [1, 2]]),
    "counted array": ({"type": "array", "minItems": 1, "maxItems": 3}, [[1], [1, 2, 3]], [[], [1, 2, 3, 4]]),
    "bounds": (INT | {"minimum": -5, "exclusiveMaximum": 2000}, [-5, 0, 1999], [-6, 2000, 5000]),
    "fine bounds": (
        {"type": "number", "minimum": 0, "exclusiveMinimum": True, "maximum": 1},
        [1, 1.0, 0.123456789012, 1e-9],
        [0, 0.0, 1.0000001, -0.5, "2e0"],
    ),
    "huge bounds": ({"type": "number", "maximum": 1.7e308, "minimum": 0}, [1e300], [-1]),
    "length": (
        STR | {"minLength": 2, "maxLength": 5},
        ["ab", "éé😀éé", "a\nbcd", "\n\n", "a<b>", "a\n<b>"],
        ["", "a", "abcdef", "ab\ncde"],
    ),
    "not empty": (STR | {"minLength": 1}, ["a", "\n", " ", "<a>", "\n</a>", "a\n<b>", *OWN_TAGS], [""]),
    "always empty": (STR | {"maxLength": 0}, [""], ["a"]),
    "length in json": ({"type": "array", "items": STR | {"maxLength": 2}}, [["ab", '"\n']], [["abc"]]),
    "pattern": (STR | {"pattern": r"^[A-Z]{2}-\d+$"}, ["AB-12"], ["AB-", "ab-1", "AB-1x"]),
    "open pattern": (STR | {"pattern": "^https?://"}, ["http://a\n<b>"], ["ftp://a"]),
    "unanchored pattern": (STR | {"pattern": "b+"}, ["abba", "a\n<b"], []),
    "pattern and length": (STR | {"pattern": "^[a-c]*$", "maxLength": 3}, ["", "abc"], ["abca", "d"]),
    "pattern in json": ({"type": "array", "items": STR | {"pattern": '^a["/]'}}, [['a"b', "a/"]], [["ab"]]),
    "long repeat": (STR | {"pattern": "^[a-z_]{2,255}$"}, ["a_" * 100], ["a", "a b"]),
    "named group": (STR | {"pattern": r"^\(?<a>(?<n>b)$"}, ["<a>b", "(<a>b"], ["P<a>b"]),
    "posix class": (STR | {"pattern": "^[[:alnum:]]+$"}, ["abc"], []),
    "whole step": ({"type": "number", "multipleOf": 5}, [10], [7.5]),
    "one key of a free object": (
        {"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": 1, "c": 1}],
        [{"a": 1, "b": 1}],
    ),
    "lookahead": (STR | {"pattern": r"^(?!a)\p{L}+$"}, ["été"], []),
}


@pytest.mark.parametrize(("schema", "valid", "invalid"), VALUES.values(), ids=VALUES)
def test_value(schema, valid, invalid):
    masked = Masked(tool(required=["v", "n"], v=schema, n=INT))
    for value, order in itertools.product(valid, ("vn", "nv")):
        arguments = {key: {"v": value, "n": 1}[key] for key in order}
        assert masked.takes_call(arguments), value
        reply = read(render_call("t", arguments), masked.tools)
        assert json.dumps(calls(reply)) == json.dumps([("t", arguments)])
        assert reply.problems == []
    for value in invalid:
        assert not masked.takes_call({"v": value, "n": 1}), value


@pytest.mark.parametrize("style", [{"separators": (",", ":")}, {}, {"indent": 2}, {"indent": "\t"}])
def test_json_layouts(style):
    value = [{"x": 1}, {"y": 2, "x": 3}]
    assert Masked(tool(v={"type": "array", "items": POINT})).takes_call({"v": json.dumps(value, **style)})


def test_white_space_ends():
    masked = Masked(tool(v={"type": "array"}))
    for space in (" " * 2, "\n" * 2, "\n" + "\t" * 200):
        assert not masked.begins(f"<tool_call>\n<function=t>\n<parameter=v>\n[{space}")


def test_python_scalars_stand_only_at_the_top():
    masked = Masked(tool(a={"type": "boolean"}, b={"type": ["null", "array"]}))
    assert masked.takes_call({"a": "True", "b": "None"})
    assert not masked.takes_call({"b": "[True]"})


def test_recursive_reference():
    node = {"type": "object", "properties": {"id": INT, "kids": {"type": "array", "items": {"$ref": "#"}}}}
    masked = Masked(with_schema(node))
    assert masked.takes_call({"kids": [{"kids": [{"id": 1}], "id": 2}]})
    assert not masked.takes_call({"kids": [{"kids": [{"id": "a"}]}]})


@pytest.mark.parametrize("pattern", [r"^[\uD800-\uDBFF][\uDC00-\uDFFF]$", "(?a)(?u)x", "(", r"(a)\1"])
def test_an_unusable_pattern_is_relaxed(pattern):
    masked = Masked(tool(v=STR | {"pattern": pattern}))
    assert masked.takes_call({"v": "😀"})
    assert masked.relaxed == {("v", "pattern")}


def test_a_nullable_root_is_still_masked():
    masked = Masked(with_schema(POINT | {"nullable": True}))
    assert [masked.takes_call(arguments) for arguments in ({"x": 1}, {"x": "a"}, {})] == [True, False, False]


def test_a_shared_enum_leaves_other_parameters_strict():
    optional = {f"c{n}": {"anyOf": [{"$ref": "#/$defs/Code"}, {"type": "null"}]} for n in range(30)}
    codes = {"Code": {"enum": [f"v{n}" for n in range(1000)]}}
    masked = Masked(with_schema({"properties": optional | {"n": INT}, "$defs": codes}))
    assert masked.relaxed == {("", "properties")}
    assert not masked.takes_call({"n": "a"})


def test_types_enforces_no_bound():
    masked = Masked(tool(n={"type": "number", "multipleOf": 5}, s=STR | {"maxLength": 0}), level="types")
    assert masked.takes_call({"n": 7.5, "s": "a"})


def test_exactly_one_key():
    masked = Masked(with_schema({"properties": {"a": INT, "b": INT}, "oneOf": [{"required": [k]} for k in "ab"]}))
    assert [masked.takes_call(dict.fromkeys(keys, 1)) for keys in ("", "a", "b", "ab")] == [False, True, True, False]


def test_a_later_key_decides_an_earlier_value():
    forms = [{"properties": {"v": v, "kind": {"const": kind}}} for kind, v in (("text", STR), ("count", INT))]
    masked = Masked(with_schema({"oneOf": forms}))
    for arguments in ({"v": "5", "kind": "text"}, {"v": 5, "kind": "count"}):
        assert masked.takes_call(arguments)
        assert calls(read(render_call("t", arguments), masked.tools)) == [("t", arguments)]


def test_small_objects_take_each_order_once():
    masked = Masked(tool(required="ab", **dict.fromkeys("abcd", INT)))
    for size in range(5):
        for keys in itertools.product("abcd", repeat=size):
            text = "".join(f"<parameter={key}>\n1\n</parameter>\n" for key in keys)
            fits = len(set(keys)) == size and {"a", "b"} <= set(keys)
            assert masked.takes(f"<tool_call>\n<function=t>\n{text}</function>\n</tool_call>") == fits


@pytest.mark.parametrize("required", [0, 3, 9, 30])
def test_large_objects_take_any_order(required):
    keys = [f"k{n}" for n in range(30)]
    masked = Masked(tool(required=keys[:required], **dict.fromkeys(keys, INT)))
    assert masked.takes_call(dict.fromkeys(reversed(keys), 1))
    assert masked.takes_call(dict.fromkeys(keys[1:], 1)) == (required == 0)
    assert masked.relaxed == {("", "properties"), *[("", "required")] * (required == 30)}


MANY = [f"k{n}" for n in range(12)]


@pytest.mark.parametrize("nested", [False, True])
def test_a_strict_tool_needs_each_of_many_keys_in_declared_order(nested):
    schema = {"type": "object", "properties": dict.fromkeys(["note", *MANY], INT), "required": MANY[::-1]}
    masked = Masked(with_schema({"properties": {"v": schema}} if nested else schema, strict=True), level="types")

    def takes(keys):
        arguments = dict.fromkeys(keys, 1)
        return masked.takes_call({"v": arguments} if nested else arguments)

    assert takes(MANY)
    for position in range(len(MANY) + 1):
        assert takes([*MANY[:position], "note", *MANY[position:]])
    for missing in MANY:
        assert not takes(key for key in ["note", *MANY] if key != missing)
    assert not takes(reversed(MANY))
    assert any("declared order" in item.reason for item in masked.mask.relaxed)


def test_the_reasoning_begins_no_call_in_an_order_that_could_not_end():
    masked = Masked(tool(required=MANY, strict=True, **dict.fromkeys([*MANY, "note"], STR)), reasoning="open")

    def given_up(*keys):
        return render_call("t", dict.fromkeys(keys, "a")).rpartition("\n</parameter>")[0] + "</think>No."

    assert masked.takes(given_up("k0", "note", "k1"))
    assert masked.takes(given_up(*MANY, "note"))
    assert not masked.begins("<tool_call>\n<function=t>\n<parameter=k2>")


@pytest.mark.parametrize("schema", [None, {}, {"type": "object", "properties": {}, "required": None}])
def test_no_parameters(schema):
    masked = Masked(with_schema(schema))
    assert masked.takes_call({})
    assert not masked.takes_call({"a": 1})


def test_extra_parameters_keep_declared_types():
    masked = Masked(with_schema({"properties": {"size": INT}, "additionalProperties": True}))
    assert masked.takes_call({"siz": "a", "sizes": "b", "größe x": "c", "size": 1})
    assert not masked.takes_call({"size": "a"})


def test_a_relaxed_keyword_leaves_the_rest_strict():
    masked = Masked(tool(tags={"type": "array", "items": INT, "uniqueItems": True}, n=INT | {"maximum": 3}))
    assert masked.relaxed == {("tags", "uniqueItems")}
    assert masked.takes_call({"tags": [1, 1]})
    assert not masked.takes_call({"tags": ["a"]})
    assert not masked.takes_call({"n": 4})
