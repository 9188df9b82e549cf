import json
import socket

from benchmarks.scripted import script
from hermes_xml.cli.bench.measure import Settings, measure
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.main import main
from hermes_xml.cli.samples import drifted_call
from hermes_xml.grammar import render_call


def test_the_modes_really_differ_in_their_mask(drafting_server):
    attempts = script(drifted_call("start_timer", {"minutes": "ten"}, 0), render_call("start_timer", {"minutes": 10}))
    settings = Settings(workloads=["short"], concurrency=[2], rounds=2, tool_count=5, prompt=lambda _: attempts)
    (row,) = measure(Server(drafting_server.url, timeout=60), settings)["workloads"]
    assert (row["unmasked"]["valid"], row["masked"]["valid"], row["same_tokens"]) == (0, 1, 0)
    assert row["masked"]["draft_acceptance"] > 0
    assert row["ratio"]["low"] < row["ratio"]["mean"] < row["ratio"]["high"]


def test_the_command_prints_tables_and_writes_json(drafting_server, tmp_path, capsys):
    output = tmp_path / "result.json"
    assert main(["bench", drafting_server.url, "--rounds", "1", "--concurrency", "1", "--output", str(output)]) == 0
    assert "| Workload | At once | Decoding tokens/s" in capsys.readouterr().out
    rows = json.loads(output.read_text())["workloads"]
    # The unscripted model answers in prose, which only the last workload asks for.
    assert {row["workload"]: row["masked"]["valid"] for row in rows} == {
        "short": 0,
        "parallel": 0,
        "file": 0,
        "prose": 1,
    }


def test_a_server_with_the_other_parser_is_named(drafting_server, capsys):
    assert main(["bench", drafting_server.url, "--stock"]) == 2
    assert "runs the hermes_xml parser" in capsys.readouterr().err


def test_an_unreachable_server_is_named(capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert main(["bench", f"http://127.0.0.1:{deaf.getsockname()[1]}"]) == 2
    assert "cannot reach" in capsys.readouterr().err
