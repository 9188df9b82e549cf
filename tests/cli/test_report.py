"""`hermes-xml report`, on a real server's log and captures, and on files as people save them."""

import gc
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
from tests.cli.samples import CALL
from tests.cli.scripts import says
from tests.cli.test_captures import CHAT, RIGHT, WRONG_TYPE, request

VERSION_1 = Path(__file__).parents[1] / "capture/version_1.json"
SENTENCES = Path(__file__).with_name("sentences.log")
WRONG_LIMIT = {"code": "wrong_type", "tool": "read", "key": "limit"}


def logged(message, level="WARNING", day="12-25", hour=1):
    return f"(APIServer pid=7) {level} {day} {hour:02}:10:00 [report.py:35] hermes-xml: {message}\n"


def line(*problems, day="12-25", hour=1, **fields):
    event = {"event": "turn", "request": "id-1", "level": "form", "problems": problems or [WRONG_LIMIT], **fields}
    return logged(json.dumps(event), day=day, hour=hour)


CLEAN = logged('{"event": "turn", "ending": "call"}', "INFO")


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
    start = len(agents_server.log_path.read_text())
    bodies = [
        *[request(CHAT, WRONG_TYPE)] * 3,
        request(CHAT, WRONG_TYPE, RIGHT, vllm_xargs={"hermes_xml_constrain": "types"}),
        *[request(CHAT, CALL, ceiling=50)] * 2,
        {**request(CHAT, ceiling=50), "messages": [{"role": "user", "content": says("Long ago, " * 20)}]},
        request(CHAT, RIGHT),
        request(CHAT, RIGHT, vllm_xargs={"hermes_xml_level": 1}),
    ]
    for body in bodies:
        httpx.post(agents_server.url + CHAT, json=body, trust_env=False, timeout=60)
    log = save(agents_server.log_path.read_text()[start:], "vllm.log")
    captures = re.findall(r'"capture": "(.*?)"', Path(log).read_text())
    expected = [
        ("tide_table", "days", "steered_value", 1),
        ("tide_table", "harbour", "cut_call", 2),
        (None, None, "cut_turn", 1),
        (None, None, "refused_request", 1),
        ("tide_table", "days", "wrong_type", 3),
    ]
    for paths in ([log], captures, [log, *captures, *captures]):
        report = run("report", *paths, "--json").json
        assert counts(report) == expected
        assert (report["failed_turns"], report["turns"]) == ((7, 8) if log in paths else (None, None))
        steered, *_, refused, _ = report["groups"]
        assert "Widen the schema" in steered["remedy"]
        assert "no option 'hermes_xml_level'" in refused["example"]["detail"]
        assert steered["remedy"] in run("parse", steered["example"]["place"]).out


def test_the_trend_is_by_hour(run, save):
    cuts = line({"code": "cut_call", "tool": "write"}, hour=0) * 9
    steady = "".join(line({"code": "layout"}, hour=hour) for hour in range(6))
    shown = run("report", save(cuts + steady + line(hour=1) * 2 + line(hour=5) * 27, "log")).out
    headlines = re.findall(r"^\S.* times.*", shown, re.MULTILINE)
    assert headlines == [
        "write, cut_call, 9 times, falling",
        "read.limit, wrong_type, 29 times, rising",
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
        ("cr.log", (CLEAN + line()).replace("\n", "\r").encode()),
        ("bar.log", ("Loading 'model': 50%\r" + line()).encode()),
        ("docker-bar.log", json.dumps({"log": "Loading 'model': 50%\r" + line()}).encode()),
        ("grep.log", line().replace("hermes-xml", "\x1b[01;31m\x1b[Khermes-xml\x1b[m\x1b[K").encode()),
        ("journal.log", json.dumps({"MESSAGE": list(f"\x1b[1m{line()}".encode())}).encode()),
        ("body.log", (f"DEBUG Received messages request {json.dumps({'text': line()})}\n" + line()).encode()),
        ("prompts.log", (f"INFO [logger.py:1] prompt: {line()!r}\n" + line()).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_log_is_read_however_it_was_saved(run, save, name, content):
    report = run("report", save(content, name), "--json").json
    assert (counts(report), report["unread_lines"]) == ([("read", "limit", "wrong_type", 1)], 0)


def test_a_progress_bar_is_one_line(run, save):
    (group,) = run("report", save(f"1%\r2%\r{'#' * 2**21}\n{line()}", "log"), "--json").json["groups"]
    assert group["example"]["place"].endswith("log:2")


@pytest.mark.parametrize(
    "text", [f"time=1 msg={json.dumps(line())}\n", "│ERROR hermes-\n│xml: the parser failed\n"], ids=["logfmt", "pane"]
)
def test_a_line_in_an_unknown_wrapping_is_counted(run, save, text):
    assert run("report", save(CLEAN + text, "log"), "--json").json["unread_lines"] == 1


def test_a_refusal_to_start_is_an_error(run, save):
    log = '    f"hermes-xml refuses to start: {why}"\nRuntimeError: hermes-xml refuses to start: no patch fits\n'
    report = run("report", save(log, "log"), "--json").json
    assert (counts(report), report["unread_lines"]) == ([(None, None, "server_error", 1)], 0)


@pytest.mark.parametrize("rest", [f"{line()[:120]}\n{line()[120:]}", SENTENCES.read_text()], ids=["wrapped", "older"])
def test_no_total_is_given_that_leaves_turns_out(run, save, rest):
    assert " turns" not in run("report", save(CLEAN * 9 + line() + rest, "log")).out


def test_a_count_has_its_total_of_turns(run, save):
    shown = run("report", save(CLEAN * 290 + line(WRONG_LIMIT, WRONG_LIMIT) * 9 + line({"code": "layout"}), "log")).out
    assert "9 of 300 turns had a failure." in shown
    assert "read.limit, wrong_type, 18 times, in 9 of 300 turns" in shown
    assert " turns" not in run("report", save(line() * 9, "warnings.log")).out


def test_what_a_setting_can_mend_comes_first(run, save):
    log = line() * 9 + line({"code": "json_call"}) + line({"code": "stray_markup"}, level="off") * 2
    log += line({"code": "child_tag"}) * 3
    groups = run("report", save(log, "log"), "--json").json["groups"]
    assert [group["cause"] for group in groups] == ["stray_markup", "json_call", "wrong_type", "child_tag"]


@pytest.mark.parametrize(("level", "cause"), [("ERROR", "server_error"), ("WARNING", "server_warning")])
def test_the_servers_own_errors_are_reported(run, save, level, cause):
    message = "this vLLM has no Scheduler.update_from_output, so overrides are not reported."
    start = logged("version 1 is on, at the level form.", "INFO")
    assert "Nothing went wrong" in run("report", save(start + CLEAN, "clean.log")).out
    for text in (logged(message, level), json.dumps({"levelname": level, "message": f"hermes-xml: {message}"})):
        log = save(start + text, "log")
        (group,) = run("report", log, "--json").json["groups"]
        assert (group["cause"], group["example"]["detail"]) == (cause, message)
        assert "Nothing went wrong" not in run("report", log).out


@pytest.mark.parametrize("text", [line(), *SENTENCES.read_text().splitlines()[1:]], ids=range(6))
def test_a_line_that_a_terminal_wrapped_is_read_or_counted(run, save, text):
    for width in range(40, 130, 3):
        wrapped = "".join(f"{text[start : start + width]}\n" for start in range(0, len(text), width))
        report = run("report", save(CLEAN + wrapped, "log"), "--json").json
        assert report["unread_lines"] + bool(report["groups"]) == 1
    shown = run("report", save(f"{text[:80]}\n{text[80:]}", "log")).out
    assert "1 line of hermes-xml's could not be read" in shown and "Nothing went wrong" not in shown


def test_a_log_of_sentences_is_still_read(run):
    report = run("report", SENTENCES, "--json").json
    assert (report["unread_lines"], report["turns"]) == (0, None)
    assert sorted(counts(report), key=lambda group: group[2]) == [
        ("write", "content", "cut_call", 1),
        (None, None, "cut_turn", 1),
        (None, None, "layout", 1),
        (None, None, "refused_request", 1),
        ("edit", "new", "steered_key", 1),
        ("read", "it's; a key", "undeclared_key", 1),
    ]


@pytest.mark.parametrize("event", ["{}", '{"event": "turn", "problems": 7}', '{"event": "turn", "capture": 7}'])
def test_a_damaged_event_is_counted(run, save, event):
    assert run("report", save(logged(event), "log"), "--json").json["unread_lines"] == 1


def test_a_log_may_come_down_a_pipe(run):
    assert "read.limit, wrong_type, 1 time" in run("report", "-", stdin=line().encode()).out


def test_a_steered_call_that_was_refused_is_a_plain_failure(run, save):
    steered = {"code": "steered_value", "tool": "light", "key": "room"}
    log = save(line(steered, level="types", refuse_steered=True) * 2 + line(steered, level="types"), "log")
    groups = run("report", log, "--json").json["groups"]
    assert [(group["severity"], group["count"]) for group in groups] == [("doubtful", 1), ("failed", 2)]
    assert ["HERMES_XML_REFUSE_STEERED" in group["remedy"] for group in groups] == [True, False]


def test_a_turn_that_is_cut_in_its_reasoning_counts_once(run, save):
    log = save(line({"code": "empty_turn"}, finish_reason="length"), "log")
    assert counts(run("report", log, "--json").json) == [(None, None, "cut_turn", 1)]


@pytest.mark.parametrize(
    "message",
    [
        "No image (parameter=image_url, value=secret)",
        "Cannot fetch https://me:secret@host/a?sig=secret now",
        'Bad schema {"enum": ["secret"]}',
        'Schema should be an object, but got ["ann@secret.example"]',
        "Not one of ['secret']",
        "continue_final_message is set.Final message to continue: secret",
    ],
)
def test_a_reason_quotes_no_value_or_address(message):
    assert "secret" not in reason_of(message) and reason_of(message).startswith(message[:8])


def test_a_models_text_stays_text(run, save):
    key = "a' key='b; layout (repaired) at 1:1 \"\x1b[2J"
    log = save(line({"code": "undeclared_key", "tool": "read", "key": key}), "log")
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

    gc.disable()  # A collection empties the interpreter's lists of free tuples, which would then seem to grow.
    try:
        peak(2500)
        assert peak(7500) < peak(2500) + 100_000
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("finish_reason", "causes"), [("length", {"cut_call"}), ("error", {"cut_call", "engine_error"})]
)
def test_a_cut_call_hides_no_error_of_the_engine(run, save, finish_reason, causes):
    turn = Generation("<tool_call>", finish_reason, True, "form", "closed", True, 1, [], [{"code": "cut_call"}])
    capture = save(Capture("2026-12-25T01:00:00Z", {}, "/v1/chat/completions", {}, turn).document())
    assert {cause for _, _, cause, _ in counts(run("report", capture, "--json").json)} == causes
