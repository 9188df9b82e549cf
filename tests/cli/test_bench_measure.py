from benchmarks.scripted import script
from hermes_xml.cli.bench.measure import Settings, measure
from hermes_xml.cli.bench.report import serving_tables
from hermes_xml.cli.client.server import Server
from hermes_xml.grammar import render_call


def test_a_server_that_drafts_from_the_tools_shows_its_gain(agents_server):
    attempts = script(render_call("write_file", {"path": "a", "content": "b"}))  # The prompt has no example of it.
    settings = Settings(workloads=["short"], concurrency=[1], rounds=2, tool_count=4, prompt=lambda _: attempts)
    result = measure(Server(agents_server.url, timeout=60), settings)
    (row,) = result["drafts"]
    assert row["same_tokens"] == 1
    assert row["with_drafts"]["tokens_per_pass"] > row["without_drafts"]["tokens_per_pass"] > 1
    assert "| Tokens a pass" in serving_tables(result)


def test_the_default_level_is_measured_and_a_cut_call_counts_as_refused(server):
    attempts = script(render_call("write_file", {"path": "a", "content": "b" * 200}))
    small = {"workloads": ["short"], "concurrency": [1], "rounds": 1, "tool_count": 4, "max_tokens": 90}
    result = measure(Server(server.url, timeout=60), Settings(**small, prompt=lambda _: attempts))
    (row,) = result["workloads"]
    assert (result["mask"], row["masked"]["valid"], row["masked"]["refused"]) == ("hermes_xml at form", 0, 1)
    assert "| Refused" in serving_tables(result)
