"""`hermes-xml report`, on a real server's log and captures, and on files as people save them."""

import gzip
import json
import os
import re
import time
import tracemalloc
from datetime import datetime
from pathlib import Path

import httpx
import pytest

from hermes_xml.protocol.capture import Capture, Generation
from hermes_xml.protocol.log_lines import reason_of
from tests.cli.samples import CALL, TIDES
from tests.cli.scripts import says
from tests.cli.test_captures import CHAT, RIGHT, WRONG_TYPE, request

VERSION_1 = Path(__file__).parents[1] / "capture/version_1.json"
WRONG_LIMIT = "wrong_type (failed) at 9:1 tool='read' key='limit' expected='integer'"


def line(entries=WRONG_LIMIT, day="12-25", hour=1):
    return f"(APIServer pid=7) WARNING {day} {hour:02}:10:00 [report.py:35] hermes-xml: request 'id-1': {entries}\n"


def counts(report):
    return [(group["tool"], group["key"], group["cause"], group["count"]) for group in report["groups"]]


@pytest.fixture
def in_tokyo(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


def test_a_log_and_its_captures_tell_the_same_and_count_once(run, save, agents_server):
    logged = len(agents_server.log_path.read_text())
    bodies = [
        *[request(CHAT, WRONG_TYPE)] * 3,
        request(CHAT, WRONG_TYPE, RIGHT, tools=[{**TIDES, "function": {**TIDES["function"], "strict": True}}]),
        *[request(CHAT, CALL, ceiling=50)] * 2,
        {**request(CHAT, ceiling=50), "messages": [{"role": "user", "content": says("Long ago, " * 20)}]},
        request(CHAT, RIGHT, vllm_xargs={"hermes_xml_level": 1}),
    ]
    for body in bodies:
        httpx.post(agents_server.url + CHAT, json=body, trust_env=False, timeout=60)
    log = save(agents_server.log_path.read_text()[logged:], "vllm.log")
    captures = re.findall(r"capture='(.*?)'", Path(log).read_text())
    expected = [
        ("tide_table", "days", "steered_value", 1),
        ("tide_table", "days", "wrong_type", 3),
        ("tide_table", "harbour", "cut_call", 2),
        (None, None, "cut_turn", 1),
        (None, None, "refused_request", 1),
    ]
    for paths in ([log], captures, [log, *captures, *captures]):
        report = run("report", *paths, "--json").json
        assert counts(report) == expected
        steered, *_, refused = report["groups"]
        assert "only a `strict` tool's values" in steered["remedy"]
        assert "no option 'hermes_xml_level'" in refused["example"]["detail"]
        assert steered["remedy"] in run("parse", steered["example"]["place"]).out


def test_the_trend_is_by_hour(run, save):
    cuts = line("cut_call (failed) at 1:1 tool='write'", hour=0) * 9
    steady = "".join(line("layout (repaired) at 1:1", hour=hour) for hour in range(6))
    shown = run("report", save(cuts + steady + line(hour=1) * 2 + line(hour=5) * 27, "log")).out
    headlines = re.findall(r"^\S.* times.*", shown, re.MULTILINE)
    assert headlines == [
        "read.limit, wrong_type, 29 times, rising",
        "write, cut_call, 9 times, falling",
        "layout, 6 times, steady",
    ]
    assert "·▁···█  at most 27 in 1 hour" in shown


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("crlf.log", line().replace("\n", "\r\n").encode("utf-8-sig")),
        ("powershell.txt", line().encode("utf-16")),
        ("vllm.log.1.gz", gzip.compress(line().encode(), mtime=0)),
        ("colour.log", ("vllm-1  | \x1b[33m" + line().replace("\n", "\x1b[0m\n")).encode()),
        ("docker-json.log", json.dumps({"log": line(), "stream": "stdout", "time": "2026-12-25T01:10:00.1Z"}).encode()),
        ("binary.log", b"ab\xff\xfe\x00" + b"\r#" * 2**20 + b"\n" + line().encode()),
        ("truncated.log", b"\0" * 5000 + line().encode()),
        ("vllm.json", ("vllm-1 | " + json.dumps({"level": "WARNING", "message": line()}) + "\n").encode()),
        ("prompts.log", (f"INFO [logger.py:1] prompt: {line()!r}\n" + line()).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_log_is_read_however_it_was_saved(run, save, name, content):
    assert counts(run("report", save(content, name), "--json").json) == [("read", "limit", "wrong_type", 1)]


def test_a_log_may_come_down_a_pipe(run):
    assert "read.limit, wrong_type, 1 time" in run("report", "-", stdin=line().encode()).out


def test_a_steered_call_that_was_refused_is_a_plain_failure(run, save):
    steered = "steered_value (failed) at 1:1 tool='light' key='room' level=types"
    log = save(line(f"{steered} refuse_steered=1") * 2 + line(steered), "log")
    groups = run("report", log, "--json").json["groups"]
    assert [(group["severity"], group["count"]) for group in groups] == [("doubtful", 1), ("failed", 2)]
    assert ["HERMES_XML_REFUSE_STEERED" in group["remedy"] for group in groups] == [True, False]


def test_a_turn_that_is_cut_in_its_reasoning_counts_once(run, save):
    log = save(line("a turn was cut outside a call: finish_reason=length; empty_turn (failed) at 1:9"), "log")
    assert counts(run("report", log, "--json").json) == [(None, None, "cut_turn", 1)]


@pytest.mark.parametrize(
    "message", ["No image (parameter=image_url, value=secret)", "Cannot fetch https://me:secret@host/a?sig=secret now"]
)
def test_a_reason_quotes_no_value_or_address(message):
    assert "secret" not in reason_of(message) and reason_of(message).startswith(message[:8])


def test_a_models_text_stays_text(run, save):
    key = "a' key='b; layout (repaired) at 1:1 \"\x1b[2J"
    log = save(line(f"undeclared_key (failed) at 1:1 tool='read' key={key!r}; and 3 more level=form"), "log")
    assert counts(run("report", log, "--json").json) == [("read", key, "undeclared_key", 1)]
    assert "\x1b" not in run("report", log).out


def test_times_are_local_and_a_night_may_cross_the_new_year(run, save, in_tokyo):
    log = save(line(day="12-31", hour=23) + line(day="01-01", hour=0) + "2026-12-31T17:00:00.1Z " + line(), "log")
    os.utime(log, (datetime(2027, 1, 1, 8).timestamp(),) * 2)
    (group,) = run("report", log, "--json").json["groups"]
    assert list(group["by_hour"]) == ["2026-12-31T23:00", "2027-01-01T00:00", "2027-01-01T02:00"]


def test_damaged_files_are_skipped_with_a_note(run, save, tmp_path):
    capture = VERSION_1.read_text()
    save(capture, "good.json")
    damaged = {"cut.json": capture[:200], "other.json": "[]", "empty.json": "", "log.gz": "?", "notes.txt": "Hm."}
    for name, content in damaged.items():
        save(content, name)
    result = run("report", tmp_path, "--json")
    assert (result.code, result.json["captures"]) == (0, 1)
    assert {Path(each["path"]).name for each in result.json["skipped"]} == set(damaged)
    assert [group["cause"] for group in result.json["groups"]] == [json.loads(capture)["turn"]["problems"][0]["code"]]


def test_a_path_that_does_not_exist_is_an_error(run, tmp_path):
    result = run("report", tmp_path / "captures")
    assert (result.code, "No such file" in result.err) == (2, True)


def test_memory_does_not_grow_with_the_log(run, save):
    def peak(lines):
        log = save(line() * lines, "log")
        tracemalloc.start()
        assert run("report", log, "--json").json["groups"][0]["count"] == lines
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(5000) < peak(500) + 100_000


@pytest.mark.parametrize(
    ("finish_reason", "causes"), [("length", {"cut_call"}), ("error", {"cut_call", "engine_error"})]
)
def test_a_cut_call_hides_no_error_of_the_engine(run, save, finish_reason, causes):
    turn = Generation("<tool_call>", finish_reason, True, "form", "closed", True, 1, [], [{"code": "cut_call"}])
    capture = save(Capture("2026-12-25T01:00:00Z", {}, "/v1/chat/completions", {}, turn).document())
    assert {cause for _, _, cause, _ in counts(run("report", capture, "--json").json)} == causes
