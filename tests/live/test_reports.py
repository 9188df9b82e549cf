"""Metrics and the log, on real servers."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from tests.live.clients import ask
from tests.live.scenarios import DRIFTS, answer, level
from tests.samples import GOOD, call, tool


def metrics(server):
    with urlopen(f"{server.url}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    samples = [sample for family in families for sample in family.samples if sample.name.startswith("hermes_xml")]
    return Counter(
        {(sample.name.removeprefix("hermes_xml_"), *sample.labels.values()): sample.value for sample in samples}
    )


def test_metrics_add_up_across_api_servers(drafting_server):
    turns = [
        (GOOD, "responses", {}),
        (DRIFTS["spaced opener"], "chat", level("off")),
        (call("tidal", port="Ely"), "chat", {}),
        (call("tide", port="Ely" * 99), "messages", {"limit": 60}),
    ]
    before = metrics(drafting_server)
    with ThreadPoolExecutor(32) as pool:
        jobs = [
            pool.submit(ask, drafting_server, answer(text), route, stream, **request)
            for text, route, request in turns * 4
            for stream in (False, True)
        ]
    assert all(job.result() for job in jobs)
    added = metrics(drafting_server) - before
    assert [added["calls_total", outcome] for outcome in ("clean", "repaired", "failed", "cut")] == [8] * 4
    assert added["problems_total", "cut_call"] == 8
    assert added["grammar_cache_total", "hit"] + added["grammar_cache_total", "miss"] == 24
    assert not [key for key in added if "tid" in str(key)]


def test_a_toolset_is_built_and_reported_once(server):
    tools = [tool("echo_twice", {"code": {"type": "string", "pattern": r"^(b)\1$"}}), tool("a>\x1b[0m\n", {})]
    before = metrics(server)
    for _ in range(3):
        ask(server, answer("No."), tools=tools, **level("schema"))
    added = metrics(server) - before
    assert (added["grammar_cache_total", "miss"], added["grammar_cache_total", "hit"]) == (1, 2)
    assert added[("grammar_build_seconds_count",)] == added["relaxed_keywords_total", "pattern"] == 1
    log = server.log_path.read_text()
    assert log.count("'echo_twice'") == log.count(r"'a>\x1b[0m\n'") == 1


def test_a_problem_is_one_log_line_with_the_id_and_no_value(server):
    got = ask(server, answer(call("tide", port="Ely", days="secret")), **level("off"))
    (line,) = [line for line in server.log_path.read_text().splitlines() if got.raw.id in line]
    assert got.problems[0] in line and "key='days'" in line and "secret" not in line


def test_every_hook_is_in_place(server):
    assert "this vLLM has no" not in server.log_path.read_text()
