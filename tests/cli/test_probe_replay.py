"""`probe --request` against a real vLLM with the scripted model."""

import itertools
import json

import pytest

from hermes_xml.grammar import render_call
from tests.cli.samples import ANTHROPIC_TIDES, CALL, DRIFTED, FLAT_TIDES, TIDES, assistant, result, user
from tests.cli.scripts import TYPES, UNMASKED, ask_for_json, cut_streams, says, with_reply
from tests.samples import CLOCK, tool

NO_HARBOUR = render_call("tide_table", {"days": 3})


def request(reply=CALL, **settings):
    return {"model": "scripted", "messages": [user(says(reply))], "tools": [TIDES, CLOCK], **settings}


def cures(report):
    return {trial["change"] for trial in report.json["trials"] if not trial["faults"]}


@pytest.mark.parametrize("body", [request(), request(stream=True), request("It is at noon.")])
def test_a_sound_request_has_no_cause(probe, body):
    report = probe(body)
    assert (report.code, report.json["cause"]) == (0, "none")


def test_an_answer_in_words_after_a_result_is_not_blamed_on_the_history(probe):
    messages = [user(says(CALL)), assistant("", ("a", '{"harbour": "Dover"}')), result("a", says("It is at noon."))]
    report = probe(request(messages=messages))
    assert (report.json["cause"], cures(report)) == ("none", {"history"})


def test_a_repeated_turn_is_its_own_cause_and_not_the_historys(probe):
    turn = [
        assistant("", ("a", '{"harbour": "Ely"}')),
        result("a", says(render_call("tide_table", {"harbour": "Ely"}))),
    ]
    report = probe(request(messages=[user(), *turn, *turn]))
    assert (report.code, report.json["cause"], len(report.json["trials"])) == (1, "repeated_turn", 1)


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (request(), "reasoning_limit", "reasoning_limit"),
        (request("It is at noon."), "reasoning_loop", "reasoning_loop"),
        (request(max_tokens=50), "reasoning_limit", "ceiling"),
    ],
)
def test_a_runaway_is_the_cause_unless_the_reply_is_broken_too(probe, body, code, cause):
    def with_runaway(_, data):  # A real one takes over a thousand tokens in each pass.
        reply = json.loads(data)
        for choice in reply.get("choices", ()):
            choice["message"]["hermes_xml_problems"] = [{"code": code, "repaired": True}]
        return json.dumps(reply).encode()

    assert probe(body, deliver=with_runaway).json["cause"] == cause


def test_schema_a_bound_that_the_model_breaks(probe):
    bounded = tool("tide_table", {"days": {"type": "integer", "maximum": 2}})
    report = probe(request(NO_HARBOUR, tools=[bounded, CLOCK]))
    assert (report.code, report.json["cause"]) == (1, "schema")
    assert "tide_table.days does not fit its schema; expected maximum: 2" in report.json["reason"]
    assert "refused" not in report.json["reason"]
    strict = probe(request(NO_HARBOUR, tools=[{**bounded, "function": {**bounded["function"], "strict": True}}]))
    assert (strict.code, {fault["kind"] for fault in strict.json["trials"][0]["faults"]}) == (1, {"misfit"})
    assert "a call was refused, and cannot run: tide_table.days does not fit" in strict.json["reason"]


def too_deep():
    schema = {"type": "string"}
    for _ in range(100):
        schema = {"type": "object", "properties": {"a": schema}}
    return schema


def test_schema_a_tool_that_the_server_refuses(probe):
    report = probe(request(tools=[TIDES, CLOCK, tool("abyss", {"a": too_deep()}), tool("buoy", {})]))
    assert (report.code, report.json["cause"]) == (1, "schema")
    assert "abyss" in report.json["reason"]


def test_schema_another_tool_that_misleads_the_model(probe):
    tools = [tool("tide_table", TIDES["function"]["parameters"]["properties"], ["harbour"], description=says(CALL))]
    tools.append(tool("clock", {}, description=says(NO_HARBOUR)))
    report = probe(request(messages=[user()], tools=tools, **UNMASKED))
    assert (report.json["cause"], cures(report)) == ("schema", {"tool_alone"})


@pytest.mark.parametrize("settings", [{"max_tokens": 50}, {"max_completion_tokens": 50, "stream": True}])
def test_ceiling(probe, settings):
    report = probe(request(**settings))
    assert (report.code, report.json["cause"], cures(report)) == (1, "ceiling", {"ceiling"})


def test_history(probe):
    poisoned = assistant(f"{DRIFTED}\n{says(NO_HARBOUR)}")
    messages = [{"role": "system", "content": says(CALL)}, user(), poisoned, user("Try again.")]
    report = probe(request(messages=messages, max_tokens=500, **UNMASKED))
    assert (report.code, report.json["cause"], cures(report)) == (1, "history", {"history"})
    assert "messages[2]" in report.json["fix"]


def test_transport_a_proxy_that_cuts_the_stream(probe):
    report = probe(request(stream=True, max_tokens=500), deliver=cut_streams)
    assert (report.code, report.json["cause"], cures(report)) == (1, "transport", {"stream"})


def test_transport_a_proxy_that_cuts_every_reply(probe):
    report = probe(request(stream=True), deliver=lambda body, data: data[:100])
    assert (report.code, report.json["cause"], cures(report)) == (1, "transport", set())


def test_prefix_cache(probe):
    """The proxy stands in for the corruption, which needs a GPU: only a salted prompt gets a sound reply."""
    report = probe(request(), edit=lambda body: body if "cache_salt" in body else with_reply(body, "!!!!"))
    assert (report.code, report.json["cause"]) == (1, "prefix_cache")


def test_a_fault_that_nothing_cures_is_not_guessed_at(probe):
    report = probe(request(render_call("anchor", {})))
    assert (report.code, report.json["cause"]) == (3, "unknown")


def test_a_lost_key_is_not_blamed_on_the_schema_where_another_parser_may_have_lost_it(probe):
    assert probe(request(NO_HARBOUR, **UNMASKED)).json["cause"] == "schema"
    # A server that takes any level looks like one with no plugin.
    report = probe(request(NO_HARBOUR), edit=lambda body: {**body, **UNMASKED})
    assert (report.code, report.json["cause"]) == (3, "unknown")


def test_a_fault_that_passes_by_itself_is_not_credited_to_a_change(probe):
    numbers = itertools.count()
    report = probe(
        request(), edit=lambda body: body if body["tools"][0] != TIDES or next(numbers) else with_reply(body, "")
    )
    assert (report.code, report.json["cause"]) == (3, "unknown")
    assert [trial["passes"] for trial in report.json["trials"][:2]] == [3, 8]


def test_the_report_for_people(run, save, server):
    lines = run("probe", server.url, "--request", save(request(max_tokens=50))).out.splitlines()
    assert lines[2].split() == ["level", "form"]
    cut = "a call was refused, and cannot run: the reply was cut at the token ceiling"
    assert lines[5].split(None, 3) == ["as", "it", "is", f"3 faults in 3: {cut}"]
    assert lines[-2] == "Cause: ceiling. The request works with a ceiling of 8192 tokens."


def test_template(probe):
    report = probe(request(render_call("anchor", {})), pages=ask_for_json)
    assert (report.code, report.json["cause"]) == (1, "template")


def test_schema_a_value_that_the_mask_overrides(probe):
    attempts = says(*(render_call("tide_table", {"harbour": "Ely", "days": days}) for days in ("two", 2)))
    report = probe(request(messages=[user(attempts)], **TYPES))
    assert (report.code, report.json["cause"]) == (1, "schema")
    assert "the mask overrode the model at tide_table.days" in report.json["reason"]
    assert "HERMES_XML" not in report.json["fix"]


def on_route(route, conversation, other_schema=None, ceiling=500, **settings):
    """Shaped as Codex and Claude Code send them: with a namespace, and with a late system message."""
    other_schema = other_schema or CLOCK["function"]["parameters"]
    if route == "responses":
        other = {"type": "function", "name": "other", "parameters": other_schema}
        namespace = {"type": "namespace", "name": "sea", "description": "At sea.", "tools": [other]}
        item = {"type": "additional_tools", "tools": [namespace]}
        return {"input": [item, *conversation], "tools": [FLAT_TIDES], "max_output_tokens": ceiling, **settings}
    tools = [ANTHROPIC_TIDES, {"name": "other", "input_schema": other_schema}]
    late = {"role": "system", "content": "Be brief."}
    return {"messages": [*conversation, late], "tools": tools, "max_tokens": ceiling, **settings}


@pytest.mark.parametrize("route", ["responses", "messages"])
class TestOnItsOwnRoute:
    @pytest.mark.parametrize("stream", [False, True])
    def test_a_sound_request(self, probe, route, stream):
        sent = []
        body = on_route(route, [user(says(CALL))], stream=stream)
        report = probe(body, edit=lambda body: sent.append(body) or body)
        assert (report.code, report.json["route"], report.json["trials"][0]["faults"]) == (0, f"/v1/{route}", [])
        assert sent[-1] == {**body, "model": "scripted"}

    @pytest.mark.parametrize("stream", [False, True])
    def test_ceiling(self, probe, route, stream):
        report = probe(on_route(route, [user(says(CALL))], ceiling=50, stream=stream))
        assert (report.json["cause"], cures(report)) == ("ceiling", {"ceiling"})

    def test_transport(self, probe, route):
        report = probe(on_route(route, [user(says(CALL))], stream=True), deliver=cut_streams)
        assert (report.json["cause"], cures(report)) == ("transport", {"stream"})

    def test_a_tool_that_the_server_refuses(self, probe, route):
        report = probe(on_route(route, [user(says(CALL))], too_deep()))
        assert (report.json["cause"], cures(report)) == ("schema", {"tool_removed"})
        assert ("sea__other" if route == "responses" else "the tool other") in report.json["reason"]

    def test_history(self, probe, route):
        poisoned = assistant(f"{DRIFTED}\n{says(render_call('anchor', {}))}")
        instructions = {"instructions" if route == "responses" else "system": says(CALL)}
        report = probe(on_route(route, [user(), poisoned, user("Try again.")], **instructions))
        assert (report.json["cause"], cures(report)) == ("history", {"history"})
