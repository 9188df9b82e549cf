"""From a line of a real server's log to the cause, with the file that the line names and nothing else."""

import json
import re
from pathlib import Path

import httpx
import pytest

from benchmarks.scripted import script
from hermes_xml.cli.client.completion import APIS
from hermes_xml.grammar import Turn, read_tools, render_call, specialise
from hermes_xml.parsing import CAUSES
from tests.cli.samples import ANTHROPIC_TIDES, CALL, FLAT_TIDES, TIDES, assistant, result, user
from tests.cli.scripts import says

CHAT, RESPONSES, MESSAGES = APIS
WRONG_TYPE, RIGHT = (render_call("tide_table", {"harbour": "Ely", "days": days}) for days in ("two", 2))


def request(route, *attempts, ceiling=500, **settings):
    messages = [user(says(*attempts))]
    shapes = {
        CHAT: {"messages": messages, "tools": [TIDES], "max_tokens": ceiling},
        RESPONSES: {"input": messages, "tools": [FLAT_TIDES], "max_output_tokens": ceiling},
        MESSAGES: {"messages": messages, "tools": [ANTHROPIC_TIDES], "max_tokens": ceiling},
    }
    return {"model": "scripted", "stream": True, **shapes[route], **settings}


@pytest.fixture
def capture_of(agents_server):
    def capture_of(route, body):
        logged = len(agents_server.log_path.read_text())
        httpx.post(agents_server.url + route, json=body, trust_env=False, timeout=60)
        return Path(re.search(r'"capture": "(.*?)"', agents_server.log_path.read_text()[logged:])[1])

    return capture_of


def codes(listed):
    return [each["code"] for each in listed]


@pytest.mark.parametrize("route", APIS)
def test_a_cut_call(run, capture_of, agents_server, route):
    capture = capture_of(route, request(route, CALL, ceiling=50))
    parsed = run("parse", capture, "--json")
    assert (parsed.code, codes(parsed.json["problems"])) == (1, ["cut_call"])
    assert codes(run("check", capture, "--json").json["findings"]) == ["captured_failure"]
    probed = run("probe", agents_server.url, "--request", capture, "--json").json
    assert (probed["route"], probed["cause"]) == (route, "ceiling")


def test_parse_gives_the_servers_own_verdict_on_an_overridden_value(run, capture_of):
    capture = capture_of(CHAT, request(CHAT, WRONG_TYPE, RIGHT, vllm_xargs={"hermes_xml_constrain": "types"}))
    problems = run("parse", capture, "--json").json["problems"]
    assert codes(problems) == ["steered_value"]
    assert problems == json.loads(capture.read_text())["turn"]["problems"]
    assert "The model wanted to write 't'." in run("parse", capture).out


def test_an_override_on_messages_is_not_called_healthy(run, capture_of, agents_server):
    capture = capture_of(MESSAGES, request(MESSAGES, WRONG_TYPE, RIGHT, tools=[{**ANTHROPIC_TIDES, "strict": True}]))
    probed = run("probe", agents_server.url, "--request", capture, "--json")
    assert (probed.code, probed.json["cause"]) == (1, "schema")


SAME_CALL = [assistant("", ("a", '{"harbour": "Ely", "days": 2}')), result("a", says(RIGHT))]
LOOP = script("Wait, let me check that again.\n" * 75 + "</think>\n\nAt noon.")


@pytest.mark.parametrize(
    ("code", "messages", "exit_code"),
    [("reasoning_loop", [user(LOOP)], 0), ("repeated_turn", [user(), *SAME_CALL, *SAME_CALL], 1)],
)
def test_what_only_the_server_can_find_is_shown(run, capture_of, code, messages, exit_code):
    capture = capture_of(CHAT, request(CHAT, RIGHT, messages=messages, ceiling=3000))
    assert run("parse", capture, "--json").json["problems"] == json.loads(capture.read_text())["turn"]["problems"]
    shown = run("parse", capture)
    assert shown.code == exit_code
    assert all(text in shown.out for text in (f"[{code}]", CAUSES[code].meaning, CAUSES[code].remedy))


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("answer_loop", "It is at noon.\n" * 200),
        ("value_loop", render_call("tide_table", {"harbour": "Ely and " * 600})),
        ("call_cycle", "\n".join([CALL] * 9)),
    ],
    ids=["answer", "value", "calls"],
)
def test_each_command_names_a_loop_that_the_mask_ended(run, capture_of, agents_server, code, text):
    capture = capture_of(CHAT, request(CHAT, text, ceiling=6000))
    assert code in codes(run("parse", capture, "--json").json["problems"])
    assert code in [group["cause"] for group in run("report", capture, "--json").json["groups"]]
    assert "Raise `max_tokens`" not in run("parse", capture).out + run("report", capture).out
    assert run("probe", agents_server.url, "--request", capture, "--json").json["cause"] == code


def test_each_command_names_a_loop_that_ran_into_the_limit(run, capture_of, agents_server):
    capture = capture_of(CHAT, request(CHAT, "a b c\n" * 400, ceiling=1400))
    assert run("parse", capture, "--json").json["ends_in_loop"]
    assert [group["cause"] for group in run("report", capture, "--json").json["groups"]] == ["loop_to_limit"]
    assert run("probe", agents_server.url, "--request", capture, "--json").json["cause"] == "loop"


def test_a_runaway_that_does_not_come_again_is_not_called_healthy(run, save, capture_of, agents_server):
    capture = json.loads(capture_of(CHAT, request(CHAT, WRONG_TYPE)).read_text())
    capture["request"] = request(CHAT, RIGHT)
    capture["turn"]["problems"] = [{"code": "reasoning_limit", "repaired": True, "offset": "nowhere"}]
    assert CAUSES["reasoning_limit"].remedy in run("parse", save(capture)).out
    probed = run("probe", agents_server.url, "--request", save(capture), "--json")
    assert (probed.code, "reasoning_limit" in probed.json["reason"]) == (3, True)


def test_a_capture_knows_the_servers_level_and_the_prompts_end(run, capture_of):
    capture = capture_of(CHAT, request(CHAT, WRONG_TYPE))
    turn = Turn(level="form", reasoning="open", needs_answer=True)
    assert run("grammar", capture, "--json").json["grammar"] == specialise(read_tools([TIDES]), turn).lark


def test_a_refused_request(run, capture_of, agents_server):
    body = request(RESPONSES, CALL, tools=[FLAT_TIDES, {"type": "web_search"}], tool_choice={"type": "web_search"})
    capture = capture_of(RESPONSES, body)
    parsed = run("parse", capture)
    assert parsed.code == 1
    assert parsed.out.startswith("refused: /v1/responses answered 400")
    assert codes(run("check", capture, "--json").json["findings"]) == ["captured_refusal", "request_refused"]
    assert "web_search" in run("probe", agents_server.url, "--request", capture, "--json").json["reason"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-20], "not JSON"),
        (lambda text: f"// from Monday\n{text}", "remove this comment"),
        (lambda text: json.dumps({**json.loads(text), "version": 99}), "format version 99"),
        (lambda text: json.dumps({**json.loads(text), "request": None}), "holds no request"),
    ],
)
def test_a_damaged_capture_is_not_read_as_something_else(run, save, capture_of, damage, cause):
    path = save(damage(capture_of(CHAT, request(CHAT, WRONG_TYPE)).read_text()))
    for command in ("parse", "check", "grammar"):
        report = run(command, path)
        assert report.code == 2
        assert cause in report.err
