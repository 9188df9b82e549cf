"""version_1.json stands for the captures that users keep. It never changes."""

import json
from pathlib import Path

import pytest

from hermes_xml.protocol.capture import CaptureError, is_capture, read_capture

VERSION_1 = json.loads(Path(__file__).with_name("version_1.json").read_text())


def test_a_capture_of_version_1_is_read():
    capture = read_capture(VERSION_1)
    assert (capture.route, capture.request["max_tokens"], capture.refusal) == ("/v1/messages", 40, None)
    assert (capture.turn.finish_reason, capture.turn.cut, capture.turn.level) == ("length", True, "form")
    assert capture.turn.output.endswith("El")
    assert capture.turn.problems[0]["code"] == "cut_call"


def test_fields_that_a_later_release_adds_are_passed_over():
    later = VERSION_1 | {"host": "a", "turn": VERSION_1["turn"] | {"tokens": 40}}
    assert read_capture(later) == read_capture(VERSION_1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "version 2.*upgrade"),
        ({"format": "other"}, "not a capture"),
        ({"route": "/v2/chat"}, r"\$\.route"),
        ({"turn": VERSION_1["turn"] | {"output": None}}, r"\$\.turn\.output"),
    ],
)
def test_an_unreadable_capture_names_its_cause(changes, cause):
    with pytest.raises(CaptureError, match=cause):
        read_capture(VERSION_1 | changes)


def test_a_request_is_not_a_capture():
    assert is_capture(VERSION_1)
    assert not is_capture(VERSION_1["request"])
    assert not is_capture([VERSION_1])
