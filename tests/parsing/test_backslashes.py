"""Backslashes in JSON strings that are no escapes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermes_xml.grammar import render_call
from hermes_xml.parsing.json_paths import RULES
from tests.grammar.samples import seeded
from tests.parsing.reading import calls, codes, read
from tests.parsing.test_kinds import TOOLS, wrapped


def in_array(written):
    return read(render_call("save", {"path": "a", "tags": f'["{written}", "b\\n"]'}), TOOLS)


@pytest.mark.parametrize(
    "path",
    [
        r"D:\Maps\north\tides.csv",
        r"C:\users\x64\bin",
        r"E:\Program Files (x86)\R&D\new\*.txt",
        r"\\server\share\new",
        r"\\?\C:\new\b",
        r"copy 'C:\Maps\north' D:\new",
        r"file:///C:\Maps\north",
        r"\d+\.\w",
        r"in e:\new\Maps",
        "C:\\Maps\\north\\",
    ],
)
def test_a_path_is_read_as_written(path):
    reply = in_array(path)
    assert (calls(reply), codes(reply)) == ([("save", {"path": "a", "tags": [path, "b\n"]})], ["loose_value"])
    as_json = read(wrapped(f'{{"name": "save", "arguments": {{"path": "{path}"}}}}'), TOOLS)
    assert calls(as_json) == [("save", {"path": path})]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_the_example_is_read_rightly_only_with_its_rule(rule, monkeypatch):
    def arrives_as_written():
        return calls(in_array(rule.example))[0][1]["tags"][0] == rule.example

    assert arrives_as_written() == rule.is_path
    monkeypatch.setattr("hermes_xml.parsing.json_paths.RULES", [other for other in RULES if other is not rule])
    assert arrives_as_written() != rule.is_path


def test_a_path_may_be_escaped_in_part_and_stand_in_quotes():
    assert calls(in_array(r"run \"C:\\Maps\north\x\" now"))[0][1]["tags"][0] == r'run "C:\Maps\north\x" now'


@pytest.mark.parametrize("written", [r"Maps\north\Tides", r"\bword\d", r"if x:\n  f('\d')", r"'C:\Maps'\nnext"])
def test_any_other_mix_of_raw_backslashes_and_control_escapes_fails(written):
    assert codes(in_array(written)) == ["wrong_type"]
    assert codes(read(wrapped(f'{{"name": "save", "arguments": {{"path": "{written}"}}}}'), TOOLS)) == [
        "unreadable_call"
    ]


def test_one_path_shows_how_the_others_of_its_value_are_written():
    def tags(written):
        return calls(read(render_call("save", {"path": "a", "tags": written}), TOOLS))[0][1]["tags"]

    assert tags(r'["D:\Maps", "C:\temp"]') == [r"D:\Maps", r"C:\temp"]
    assert tags(r'["C:\temp", "D:\Maps"]') == r'["C:\temp", "D:\Maps"]'  # too late: it is passed on as written


NO_PATHS = [
    *("C:\\new\\", "Q:\nwhy", "A:\nyes", "if x:\n\tgo", "class C:\npass", "x:\n  - 1", "\\nas\tb", "C:\r\nSo"),
    *("Plan C:\nwait\nsee", "Set A:\nmain.py\nutil.py", "A:\nname\tsize", "C:\n1. Go", 'C:"quoted"'),
    *("Column C:\ttotal", "C:\temp", "x:\t\b", "z:\new\reports", "open d:\notes\todo.txt now"),
]


@seeded(100)
@given(text=st.sampled_from(NO_PATHS) | st.text('a:\\"\n\t é', max_size=8))
def test_valid_json_is_never_read_another_way(text):
    reply = in_array(json.dumps(text)[1:-1])
    assert (calls(reply), codes(reply)) == ([("save", {"path": "a", "tags": [text, "b\n"]})], [])
