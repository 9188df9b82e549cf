"""`probe` against a real vLLM with the scripted model.

The probe's own prompts carry no script, so a proxy adds one: that is how a test decides what kind of model answers.
"""

import itertools
import json

import pytest

from benchmarks.scripted import load_tokenizer, script
from hermes_xml.cli.probe.health import BOOKING
from hermes_xml.grammar import render_call
from tests.cli.proxy import forward, listen
from tests.cli.samples import CALL, DRIFTED, TIDES, assistant, result, user
from tests.samples import CLOCK, tool

UNMASKED = {"vllm_xargs": {"hermes_xml_constrain": "off"}}
NO_HARBOUR = render_call("tide_table", {"days": 3})


def says(text):
    return script(f"</think>\n\n{text}")


def with_reply(body, text):
    *earlier, last = body["messages"]
    return {**body, "messages": [*earlier, user(last["content"] + says(text))]}


def obedient(body):
    """A model that makes just the call that it is asked for."""
    is_booking = "book_ferry" in body["messages"][-1]["content"]
    return with_reply(
        body, render_call("book_ferry", BOOKING) if is_booking else render_call("stamp", {"code": "blue"})
    )


def cut_streams(body, data):
    return data[: data.rfind(b"\n\n", 0, len(data) // 2) + 2] if body.get("stream") else data


def request(reply=CALL, **settings):
    return {"model": "scripted", "messages": [user(says(reply))], "tools": [TIDES, CLOCK], **settings}


@pytest.fixture
def probe(run, save, server):
    def probe(body=None, *flags, **proxy):
        flags = (*flags, "--request", save(body)) if body else flags
        if not proxy:
            return run("probe", f"{server.url}/v1/", "--json", *flags)
        with listen(forward(server.url, **proxy)) as (url, _):
            return run("probe", url, "--json", *flags)

    return probe


def cures(report):
    return {trial["change"] for trial in report.json["trials"] if not trial["faults"]}


def test_a_healthy_server(probe):
    report = probe(edit=obedient)
    assert (report.code, report.json["plugin"], report.json["mask"]["state"]) == (0, True, "on")
    assert report.json["calls"] == {mode: {"passes": 3, "faults": []} for mode in ("whole", "streamed")}


def test_right_calls_with_no_mask_are_not_taken_for_a_mask(probe):
    report = probe(edit=lambda body: {**UNMASKED, **obedient(body)})
    assert (report.code, report.json["mask"]["state"]) == (1, "off")
    assert not any(calls["faults"] for calls in report.json["calls"].values())


def test_a_model_that_could_read_the_code_proves_nothing(probe):
    def reads_the_schema(body):
        body.pop("truncate_prompt_tokens", None)
        if body.get("tools", [CLOCK])[0]["function"]["name"] != "stamp":
            return obedient(body)
        (code,) = body["tools"][0]["function"]["parameters"]["properties"]["code"]["enum"]
        return with_reply({**UNMASKED, **body}, render_call("stamp", {"code": code}))

    report = probe(edit=reads_the_schema)
    assert (report.code, report.json["mask"]["state"]) == (3, "unknown")


def test_the_code_never_reaches_the_model(probe):
    prompts = []

    def note_prompt(body, data):
        if "truncate_prompt_tokens" in body:
            (code,) = body["tools"][0]["function"]["parameters"]["properties"]["code"]["enum"]
            prompts.append((code, load_tokenizer("small").decode(json.loads(data)["prompt_token_ids"])))
        return data

    probe(edit=lambda body: {**obedient(body), "return_token_ids": True}, deliver=note_prompt)
    assert len(prompts) == 3
    assert all(code not in prompt and "<function=stamp>" in prompt for code, prompt in prompts)


def test_the_mask_shows_even_with_a_model_that_never_calls(probe):
    report = probe(edit=lambda body: with_reply(body, "No."))
    assert (report.code, report.json["mask"]["state"]) == (3, "on")
    assert "required" in report.json["mask"]["evidence"]


def test_a_mask_that_comes_and_goes(probe):
    levels = itertools.cycle([{}, UNMASKED])
    report = probe(edit=lambda body: {**next(levels), **obedient(body)})
    assert (report.code, report.json["mask"]["state"]) == (1, "leaky")


def test_arguments_are_checked_in_each_mode(probe):
    report = probe(edit=obedient, deliver=lambda body, data: data.replace(b"Naples", b"Nables"))
    assert report.code == 3
    assert [fault["kind"] for fault in report.json["calls"]["whole"]["faults"]] == ["other_values"] * 3
    report = probe(edit=obedient, deliver=cut_streams)
    assert (report.code, report.json["calls"]["whole"]["faults"]) == (1, [])
    assert [fault["kind"] for fault in report.json["calls"]["streamed"]["faults"]] == ["broken"] * 3


@pytest.mark.parametrize("body", [request(), request(stream=True), request("It is at noon.")])
def test_a_sound_request_has_no_cause(probe, body):
    report = probe(body)
    assert (report.code, report.json["cause"]) == (0, "none")


def test_an_answer_in_words_after_a_result_is_not_blamed_on_the_history(probe):
    messages = [user(says(CALL)), assistant("", ("a", '{"harbour": "Dover"}')), result("a", says("It is at noon."))]
    report = probe(request(messages=messages))
    assert (report.json["cause"], cures(report)) == ("none", {"history"})


def test_schema_a_bound_that_the_model_breaks(probe):
    bounded = tool("tide_table", {"days": {"type": "integer", "maximum": 2}})
    report = probe(request(NO_HARBOUR, tools=[bounded, CLOCK]))
    assert (report.code, report.json["cause"]) == (1, "schema")
    assert "tide_table.days does not fit its schema; expected maximum: 2" in report.json["reason"]
    assert (
        probe(request(NO_HARBOUR, tools=[{**bounded, "function": {**bounded["function"], "strict": True}}])).code == 0
    )


def test_schema_a_tool_that_the_server_refuses(probe):
    deep = {"type": "string"}
    for _ in range(100):
        deep = {"type": "object", "properties": {"a": deep}}
    report = probe(request(tools=[TIDES, CLOCK, tool("abyss", {"a": deep}), tool("buoy", {})]))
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
    report = probe(request(), edit=lambda body: body if next(numbers) else with_reply(body, ""))
    assert (report.code, report.json["cause"]) == (3, "unknown")
    assert [trial["passes"] for trial in report.json["trials"][:2]] == [3, 8]


def test_the_report_for_people(run, save, server):
    lines = run("probe", server.url, "--request", save(request(max_tokens=50))).out.splitlines()
    assert lines[1].split(None, 3) == ["as", "it", "is", "3 faults in 3: the reply was cut at the token ceiling"]
    assert lines[-2] == "Cause: ceiling. The request works with a ceiling of 8192 tokens."
