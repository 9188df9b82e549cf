"""The ending of a cut call, as read by clients that close open JSON by themselves."""

import json

import jiter
import pytest
from jsonschema import Draft202012Validator

from hermes_xml.grammar import read_tools
from hermes_xml.parsing.refusals import CUT_KEY, cut_ending

TEXT = {"type": "string"}
CASES = {
    "strings": ({"path": TEXT, "content": TEXT}, {"path": 'a "b".py', "content": 'x = {"a": [1, "\\"]}\n\\'}),
    "nested": (
        {"edits": {"type": "array", "items": {"type": "object"}}, "dry": {"type": "boolean"}},
        {"dry": False, "edits": [{"old": "a", "new": ["b", {"c": "]}"}]}, {"old": "d"}]},
    ),
    "an object": ({"data": {"type": "object"}}, {"data": {"a": "b", "c": {"d": "e"}}}),
    "an object or a list": ({"data": {"type": ["object", "array"]}}, {"data": {"a": "b"}}),
    "a key not yet given": ({"glob": TEXT, "folder": TEXT}, {"glob": "*.tmp"}),
    "an odd key": ({'a"\\é': TEXT}, {'a"\\é': "text"}),
}


def cuts_inside_strings(text):
    """Each start of JSON text that ends in a string, and not in the middle of an escape."""
    inside = escaped = False
    for end, character in enumerate(text, 1):
        inside ^= character == '"' and not escaped
        escaped = character == "\\" and not escaped
        if inside and not escaped:
            yield text[:end]


def readings(text):
    """With the open string closed, as LangChain does, and with it dropped, as the anthropic client does."""
    return json.loads(text + '"}'), jiter.from_json(text.encode(), partial_mode=True)


@pytest.mark.parametrize("case", CASES)
def test_no_value_fits_wherever_the_cut_falls(case):
    properties, arguments = CASES[case]
    signature = read_tools([{"name": "t", "parameters": {"type": "object", "properties": properties}}]).signatures["t"]
    cuts = list(cuts_inside_strings(json.dumps(arguments, ensure_ascii=False)))
    assert len(cuts) > 5
    for sent in cuts:
        text = sent + cut_ending(sent, signature)
        with pytest.raises(json.JSONDecodeError, match="Unterminated string"):
            json.loads(text)
        for read in readings(text):
            assert CUT_KEY in read
            assert read.get("dry") in (False, None), "a flag is never turned on"
            others = {key: schema for key, schema in properties.items() if key != "dry"}
            assert not any(Draft202012Validator(schema).is_valid(read[key]) for key, schema in others.items())


@pytest.mark.parametrize("parameters", [None, {"type": "object"}, {"properties": {"path": {}, "content": {}}}])
def test_a_tool_that_validates_nothing_cannot_open_its_file(parameters):
    signature = parameters and read_tools([{"name": "t", "parameters": parameters}]).signatures["t"]
    sent = '{"path": "a.py", "content": "half'
    for read in readings(sent + cut_ending(sent, signature)):
        assert "half" not in json.dumps(read)
        with pytest.raises(TypeError):
            open(read["path"])  # noqa: SIM115
