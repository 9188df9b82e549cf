"""What a program learns of a steered call, and that with `hermes_xml_refuse_steered` it cannot run it."""

import json

import pytest

from benchmarks.versions import vllm_before
from hermes_xml.parsing.refused_call import REFUSED_KEY
from tests.live.clients import ROUTES, ask, openai_client
from tests.live.scenarios import answer
from tests.samples import GOOD, GOOD_CALL, TOOLS, call

WANTED, ALLOWED = (f"{GOOD}\n{call('tide', port='Hull', days=days)}" for days in ("three", 3))
REFUSE = {"vllm_xargs": {"hermes_xml_refuse_steered": 1, "hermes_xml_report_overrides": 0}}

streamed_and_not = pytest.mark.parametrize("stream", [False, True])


def ids_and_problems(got, route):
    if route == "chat":
        message = got.raw.choices[0].message
        return [each.id for each in message.tool_calls], message.hermes_xml_problems
    if route == "responses":
        items = got.raw.output if vllm_before("0.32") else got.items  # whose last event gives the calls new ids
        return [item.call_id for item in items if item.type == "function_call"], got.raw.hermes_xml_problems
    return [block.id for block in got.raw.content if block.type == "tool_use"], got.ending.hermes_xml_problems


@streamed_and_not
@pytest.mark.parametrize("route", ROUTES)
def test_a_problem_names_its_call_and_what_the_schema_takes(server, route, stream):
    ids, (problem,) = ids_and_problems(ask(server, answer(WANTED, ALLOWED), route, stream), route)
    assert (problem["call_index"], problem["call_id"]) == (1, ids[1])
    assert (problem["code"], problem["expected"]) == ("steered_value", "an integer, at most 14")


@streamed_and_not
@pytest.mark.parametrize("route", ROUTES[:2] if vllm_before("0.29") else ROUTES)  # /v1/messages took no `vllm_xargs`
def test_a_refused_call_has_no_value_that_fits(server, route, stream):
    got = ask(server, answer(WANTED, ALLOWED), route, stream, **REFUSE)
    first, (name, arguments) = got.calls
    assert (first, name, got.problems) == (GOOD_CALL, "tide", ["steered_value"])
    assert isinstance(arguments["port"], dict) and isinstance(arguments["days"], dict)
    assert "an integer, at most 14" in arguments[REFUSED_KEY]


def test_the_model_reads_the_reason_and_not_the_spoiled_arguments(server):
    message = ask(server, answer(WANTED, ALLOWED), **REFUSE).raw.choices[0].message
    results = [{"role": "tool", "tool_call_id": each.id, "content": "Invalid."} for each in message.tool_calls]
    calls = [each.model_dump() for each in message.tool_calls]
    messages = [{"role": "user", "content": "When?"}, {"role": "assistant", "tool_calls": calls}, *results]
    client, url = openai_client(server.url), server.url
    tokens = client.post(f"{url}/tokenize", body={"messages": messages, "tools": TOOLS}, cast_to=object)["tokens"]
    prompt = client.post(f"{url}/detokenize", body={"tokens": tokens}, cast_to=object)["prompt"]
    notice = json.loads(calls[1]["function"]["arguments"])[REFUSED_KEY]
    assert prompt.count(notice) == 1 and REFUSED_KEY not in prompt
    assert prompt.index("Invalid.") < prompt.index(notice) < prompt.rindex("Invalid.")
