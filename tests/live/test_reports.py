"""Metrics and the log, on real servers."""

import re
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from benchmarks.scripted import MODEL, load_tokenizer
from benchmarks.versions import vllm_before
from hermes_xml.cli.main import main
from tests.live.clients import ask, lines_with, metrics, openai_client, user
from tests.live.scenarios import DRIFTS, answer, level
from tests.recipes import ROOT
from tests.samples import GOOD, GOOD_CALL, TIDE, call, costly_tool, tool

CUT_AT_60 = '"finish_reason": "length", "tokens": 60, "limit": 60'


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
    assert "INFO" in lines_with(server, "'echo_twice'")[0]  # nothing that an operator could change


def test_a_tool_past_the_grammars_budget_is_served_with_a_warning(server):
    before = metrics(server)
    assert ask(server, answer(GOOD), tools=[costly_tool(), TIDE], **level("types")).calls == [GOOD_CALL]
    assert (metrics(server) - before)["relaxed_keywords_total", "cost_limit"] == 1
    (line,) = lines_with(server, "'costly'")
    assert "WARNING" in line and "HERMES_XML_COST_LIMIT=0" in line


def test_a_problem_is_one_log_line_with_the_id_and_no_value(server):
    got = ask(server, answer(call("tide", port="Ely", days="secret")), **level("off"))
    (line,) = lines_with(server, got.raw.id)
    assert got.problems[0] in line and '"key": "days"' in line and "secret" not in line


@pytest.mark.parametrize(
    "text",
    [
        call("mail", to="nobody"),
        call("mail", to="ann@secret.example", secret_key="1"),
        call("mail", to="ann@secret.example", headers='{"secret_key": "x"}'),
        call("secret_tool", secret_key="1"),
    ],
)
@pytest.mark.parametrize("name", ["off", "form", "types"])
def test_the_log_holds_no_enum_member_and_no_name_that_the_model_made_up(server, text, name):
    headers = {"type": "object", "additionalProperties": {"type": "integer"}}
    mail = tool("mail", {"to": {"enum": ["ann@secret.example", "bob@secret.example"]}, "headers": headers})
    mail["function"]["parameters"]["additionalProperties"] = False
    got = ask(server, answer(text, call("mail", to="bob@secret.example")), tools=[mail], **level(name))
    (line,) = lines_with(server, got.raw.id)
    assert got.problems[0] in line and "secret" not in line


def test_a_server_that_only_prefills_counts_no_turn(server):
    before = metrics(server), lines_with(server, "hermes-xml: {")
    ask(server, answer(GOOD), limit=1, kv_transfer_params={"do_remote_decode": True})
    assert not [key for key in metrics(server) - before[0] if not key[0].startswith("grammar_")]
    assert lines_with(server, "hermes-xml: {") == before[1]


@pytest.mark.skipif(vllm_before("0.35"), reason="derender parses no stream")
@pytest.mark.parametrize(("text", "finish_reason"), [(GOOD, "tool_calls"), (GOOD[: GOOD.index("Ely") + 2], "stop")])
def test_a_streamed_derender_gives_tool_calls_only_for_a_whole_call(drafting_server, text, finish_reason):
    """The engine says `stop` for a stop string too."""
    tokens = load_tokenizer("small").encode(f"Hm.\n</think>\n\n{text}").ids
    body = {
        "stream": True,
        "model": MODEL,
        "prompt_token_ids": load_tokenizer("small").encode("<|im_start|>assistant\n<think>\n").ids,
        "generate_chunk": {"choices": [{"index": 0, "token_ids": tokens, "finish_reason": "stop"}]},
        "chat_request": {"model": MODEL, "messages": [user(".")], "tools": [TIDE], "stream": True},
    }
    reply = openai_client(drafting_server.url).post("/chat/completions/derender", body=body, cast_to=object)
    assert reply["chunk"]["choices"][0]["finish_reason"] == finish_reason


IMAGE = "data:image/png;base64,AAAA"
UNREADABLE = {
    "chat": {"type": "image_url", "image_url": {"url": IMAGE}},
    "responses": {"type": "input_image", "image_url": IMAGE},
    "messages": {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBE"}},
}


@pytest.mark.parametrize("route", UNREADABLE)
@pytest.mark.parametrize(("stream", "tools"), [(False, None), (True, None), (True, [TIDE])])
def test_the_client_is_told_of_what_the_model_could_not_read(server, route, stream, tools):
    history = [{"role": "user", "content": [UNREADABLE[route]]}]
    assert ask(server, answer("No."), route, stream, history=history, tools=tools).problems == ["left_out"]


def test_the_client_is_told_of_an_image_in_an_answer(server):
    history = [user("Draw it."), {"role": "assistant", "content": [UNREADABLE["chat"]]}]
    assert ask(server, answer("No."), history=history).problems == ["left_out"]


def test_a_cut_calls_line_gives_the_limit_and_the_tokens(server):
    got = ask(server, answer(call("tide", port="Ely" * 99)), stream=True, limit=60)
    (line,) = lines_with(server, got.raw.id)
    assert "cut_call" in line and CUT_AT_60 in line


def test_start_up_says_once_that_the_plugin_is_on(server):
    (line,) = lines_with(server, "hermes-xml: version")
    assert line.endswith("is on, at the level form.")


def test_start_up_warns_of_async_ngram_drafts_where_vllm_has_that_fault(server, drafting_server):
    assert not lines_with(server, "--no-async-scheduling")
    assert bool(lines_with(drafting_server, "--no-async-scheduling")) == vllm_before("0.33")


def test_every_patch_is_in_place(server):
    ask(server, answer(GOOD))  # the engine's and the worker's go in on demand
    assert not [line for line in lines_with(server, "hermes-xml:") if "ERROR" in line]


@pytest.mark.parametrize(
    ("texts", "limit", "ending"),
    [
        (answer(GOOD), 3000, "call"),
        (answer("At noon."), 3000, "answer"),
        (answer(GOOD), 60, "cut_in_call"),
        (answer("It was a dark and stormy night. " * 9), 60, "cut_in_answer"),
        (["It may be that " * 9], 60, "cut_in_reasoning"),
    ],
)
def test_a_turn_is_counted_by_its_ending_and_a_cut_one_is_logged(server, texts, limit, ending):
    before = metrics(server)
    got = ask(server, texts, limit=limit)
    assert [key[1] for key in metrics(server) - before if key[0] == "turns_total"] == [ending]
    lines = lines_with(server, got.raw.id)
    assert [CUT_AT_60 in line for line in lines] == [True] * ending.startswith("cut")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [({"vllm_xargs": {"hermes_xml_level": 1}}, "no option"), ({"seed": "a secret"}, "valid integer")],
)
def test_a_400_is_logged_with_its_reason_and_without_the_request(server, fields, reason):
    before = len(lines_with(server, "refused_request")), metrics(server)
    with pytest.raises(openai.BadRequestError):
        ask(server, answer(GOOD), **fields)
    (line,) = lines_with(server, "refused_request")[before[0] :]
    assert '"status": 400' in line and reason in line and "secret" not in line
    assert (metrics(server) - before[1])["refused_requests_total", "/v1/chat/completions"] == 1


def test_the_probes_own_requests_are_not_the_servers_failures(server, capsys):
    before = lines_with(server, "hermes-xml: {"), metrics(server)
    main(["probe", server.url])
    assert "hermes_xml" in capsys.readouterr().out
    assert lines_with(server, "hermes-xml: {") == before[0]
    assert all(name.startswith("grammar_") for name, *_ in metrics(server) - before[1])


def test_the_alert_rules_name_series_that_a_server_has(server):
    series = metrics(server)
    rules = (ROOT / "deploy/prometheus/alerts.yaml").read_text()
    selectors = re.findall(r'hermes_xml_(\w+)(?:\{\w+[=!~]+"([\w|]+)"\})?\[', rules)
    assert len(selectors) > 5
    for name, labels in selectors:
        known = {key[1] for key in series if key[0] == name}
        assert known and set(filter(None, labels.split("|"))) <= known
