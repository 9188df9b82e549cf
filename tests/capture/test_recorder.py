import json
import stat
import subprocess
import sys
import threading
from dataclasses import asdict, replace
from datetime import datetime, timedelta

import pytest

from hermes_xml.grammar import read_tools
from hermes_xml.parsing import parse
from hermes_xml.protocol.capture import Generation, read_capture
from hermes_xml.protocol.routes import CHAT
from hermes_xml.server.api import capture
from hermes_xml.server.api.capture import Recorder, Store, store_from_environment
from tests.samples import GOOD, TOOLS, call

NOON = datetime(2026, 1, 1, 12)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "captures", 10_000)


@pytest.fixture
def warnings(monkeypatch):
    """vLLM keeps its loggers' lines from pytest."""
    lines = []
    monkeypatch.setattr(capture.logger, "warning", lambda text, *values: lines.append(text % values))
    return lines


def captured(store, output, finish_reason="stop", request=None):
    cut = finish_reason != "stop"
    problems = parse(output, read_tools(TOOLS), cut=cut).problems
    settings = {"level": "types", "reasoning": "closed", "split_reasoning": True, "max_calls": 1, "overrides": []}
    turn = Generation(output, finish_reason, cut, problems=list(map(asdict, problems)), **settings)
    saving = Recorder(store, CHAT, json.dumps(request or {"tools": TOOLS}).encode()).save_turn(turn)
    return saving and read_capture(json.loads(saving.result().read_bytes()))


def test_only_a_turn_that_went_wrong_is_saved(store):
    assert captured(store, GOOD) is None
    assert captured(store, GOOD.replace("<parameter=", "<parameter ")) is None
    assert captured(store, "It was a dark and", "length").turn.problems == []
    assert captured(store, GOOD[:50], "length").turn.problems[0]["code"] == "cut_call"
    assert captured(store, "It was a dark and", "error").turn.finish_reason == "error"
    failed = call("tide", port="Ely \ud800", days="three")
    assert captured(store, failed).turn.output == failed


def test_no_credential_is_saved_but_a_parameter_of_that_name_is(store):
    tool = {"type": "function", "name": "fetch", "parameters": {"properties": {"headers": {}, "api_key": {}}}}
    remote = {"type": "mcp", "authorization": "secret-1", "headers": {"X-Key": "secret-2"}}
    request = {"API_KEY": "secret-3", "cache_salt": "secret-4", "tools": [tool, remote]}
    Recorder(store, CHAT, json.dumps(request).encode()).save_rejection(400, f"1 validation error: {request}").result()
    (path,) = store.folder.iterdir()
    assert "secret" not in path.read_text()
    assert json.loads(path.read_text())["request"] == {"tools": [tool, {"type": "mcp"}]}


def refused(store, body):
    """The text of the capture, for an error that quotes the body as vLLM's do."""
    Recorder(store, CHAT, json.dumps(body).encode()).save_rejection(400, f"1 validation error: {body}").result()
    (path,) = store.folder.iterdir()
    return path.read_text()


@pytest.mark.parametrize(
    "body",
    [
        {"extra_body": {"api_key": "secret-1"}, "metadata": {"user_api_key": "secret-2"}},
        {"litellm_metadata": {"headers": {"authorization": ["secret-1"]}}},
        {"input": [{"tools": [{"server_url": "https://me:secret@example.com/mcp?api_key=secret"}]}]},
        [{"api_key": "secret-1"}],
    ],
)
def test_a_credential_is_found_wherever_a_gateway_puts_it(store, body):
    assert "secret" not in refused(store, body)


def test_a_deeply_nested_request_does_not_grow(store):
    body = {"tools": json.loads("[" * 300 + "]" * 300)}
    assert len(refused(store, body)) < 2000


def test_files_are_private_and_the_oldest_go_first(store):
    paths = [store.save(NOON + timedelta(seconds=second), lambda: b"x" * 3000, 0).result() for second in range(5)]
    assert sorted(store.folder.iterdir()) == paths[2:]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (store.folder, paths[-1])] == [0o700, 0o600]


def test_a_file_that_is_not_ours_is_never_removed(store):
    store.make_folder()
    notes = store.folder / "0-notes.json"
    notes.write_bytes(b"x" * 20_000)
    path = store.save(NOON, lambda: b"{}", 0).result()
    assert sorted(store.folder.iterdir()) == [notes, path]


def test_a_capture_over_the_cap_removes_nothing(store, warnings):
    small = store.save(NOON, lambda: b"{}", 0).result()
    assert store.save(NOON, lambda: b"x" * 10_001, 0).result() is None
    assert list(store.folder.iterdir()) == [small]
    assert "HERMES_XML_CAPTURE_MB" in warnings[0]


def test_a_slow_disk_makes_nobody_wait_and_holds_bounded_memory(store, warnings):
    disk = threading.Event()
    savings = [store.save(NOON, lambda: disk.wait() and b"{}", 200 * 2**20) for _ in range(3)]
    disk.set()
    assert [saving and saving.result().exists() for saving in savings] == [True, True, None]
    assert "dropped" in warnings[0]


def run_with_store(folder, code):
    start = "import datetime, pathlib, sys, time; from hermes_xml.server.api.capture import Store; "
    start += "store = Store(pathlib.Path(sys.argv[1]), 10**6); now = datetime.datetime.now; "
    subprocess.run([sys.executable, "-B", "-c", start + code, folder], check=True)


def test_pending_captures_are_written_before_the_process_exits(tmp_path):
    run_with_store(tmp_path, "[store.save(now(), lambda: time.sleep(0.05) or b'{}', 0) for _ in range(5)]")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"] * 5


def test_a_write_that_fails_halfway_leaves_no_file_and_the_next_is_saved(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
    run_with_store(tmp_path, limit + "store.save(now(), lambda: b'x' * 5000, 0); store.save(now(), lambda: b'{}', 0)")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


def test_what_a_killed_process_left_is_private_and_counts_toward_the_cap(tmp_path):
    die = "import os; os.replace = lambda *_: os._exit(0); "
    run_with_store(tmp_path, die + "store.save(now(), lambda: b'x' * 6000, 0)")
    (left,) = tmp_path.iterdir()
    assert (left.suffix, stat.S_IMODE(left.stat().st_mode)) == (".part", 0o600)
    store = Store(tmp_path, 10_000)
    path = store.save(datetime.now(), lambda: b"x" * 6000, 0).result()
    assert list(tmp_path.iterdir()) == [path]


def test_it_is_off_by_default_and_a_bad_setting_is_named(monkeypatch, tmp_path):
    monkeypatch.delenv("HERMES_XML_CAPTURE", raising=False)
    assert store_from_environment() is None
    (tmp_path / "file").touch()
    monkeypatch.setenv("HERMES_XML_CAPTURE", str(tmp_path / "file" / "captures"))
    with pytest.raises(ValueError, match="HERMES_XML_CAPTURE: cannot make"):
        store_from_environment()
    monkeypatch.setenv("HERMES_XML_CAPTURE_MB", "1 GB")
    with pytest.raises(ValueError, match="HERMES_XML_CAPTURE_MB must be"):
        store_from_environment()


@pytest.mark.parametrize("code", ["reasoning_loop", "reasoning_limit"])
def test_closed_reasoning_is_saved_though_it_is_a_repair(store, code):
    turn = replace(captured(store, "It was a dark and", "length").turn, finish_reason="stop", cut=False)
    recorder = Recorder(store, CHAT, b"{}")
    assert recorder.save_turn(turn) is None
    assert recorder.save_turn(replace(turn, problems=[{"code": code, "repaired": True}]))
