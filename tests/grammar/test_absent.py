"""An optional key that is left empty, or given as None or null."""

import pytest

from hermes_xml.grammar import read_tools
from tests.grammar.masks import Masked, with_schema

INT = {"type": "integer"}
ALL = ["", "None", "null"]


def keys(v=INT, **keywords):
    return {"type": "object", "properties": {"a": INT, "v": v}} | keywords


NEEDS_V = {"required": ["v"]}
# The schema, and the spellings of `v` that mean "not given".
SCHEMAS = {
    "integer": (keys(), ALL),
    "array": (keys({"type": "array"}), ALL),
    "enum": (keys({"enum": ["low", "high"]}), ALL),
    "enum with none": (keys({"enum": ["NONE", "low"]}), ["", "null"]),
    "enum with nothing": (keys({"enum": ["", "low"]}), ["None", "null"]),
    "nullable": (keys({"type": ["integer", "null"]}), [""]),
    "string": (keys({"type": ["string", "integer"]}), []),
    "untyped": (keys({}), []),
    "string in another form": ({"anyOf": [keys(), keys({"type": "string"})]}, []),
    "required": (keys(**NEEDS_V), []),
    "required in one form": (keys(anyOf=[NEEDS_V, {"required": ["v", "a"]}]), []),
    "needed by a key": (keys(dependentRequired={"a": ["v"]}), []),
    "needed by a key's schema": (keys(dependentSchemas={"a": NEEDS_V}), []),
    "needed on a condition": (keys(**{"if": {"required": ["a"]}, "then": NEEDS_V}), []),
    "needed for a count": (keys(minProperties=2), []),
    "count met already": (keys(minProperties=1, required=["a"]), ALL),
    "asks for another key": (keys(dependentRequired={"v": ["b"]}), ALL),
    "bars another key": (keys(**{"not": {"required": ["a", "v"]}}), ALL),
    "beyond a count": (keys(maxProperties=1), ALL),
}


@pytest.mark.parametrize("level", ["types", "schema"])
@pytest.mark.parametrize(("schema", "absent"), SCHEMAS.values(), ids=SCHEMAS)
def test_mask_and_signature_agree(schema, absent, level):
    masked = Masked(with_schema(schema), level=level)
    signature = read_tools(masked.tools).signatures["t"]
    assert [text for text in ALL if signature.means_absent("v", text)] == absent
    for text in absent:
        assert masked.takes_call({"a": 1, "v": text})
        assert masked.takes_call({"v": text, "a": 1})
    if schema.get("properties", {}).get("v") == INT and not absent:
        assert not any(masked.takes_call({"a": 1, "v": text}) for text in ALL)


def test_an_empty_value_needs_no_line_of_its_own():
    text = "<tool_call>\n<function=t>\n<parameter=v>\n</parameter>\n</function>\n</tool_call>"
    assert Masked(with_schema(keys())).takes(text)
    assert not Masked(with_schema(keys(**NEEDS_V))).takes(text)


def test_a_key_that_is_given_still_asks_for_its_other():
    assert not Masked(with_schema(keys(dependentRequired={"v": ["b"]}))).takes_call({"v": 1})
