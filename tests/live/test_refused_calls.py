"""What a client gets for a call that must not run, and what the model then reads."""

import json
from urllib.request import Request, urlopen

import openai
import pytest

from benchmarks.scripted import MODEL
from benchmarks.versions import vllm_before
from hermes_xml.protocol.refused_call import REFUSED_NAME
from tests.live.clients import ROUTES, ask, openai_client, user
from tests.live.scenarios import TYPES, answer
from tests.samples import GOOD, GOOD_CALL, STRICT_TIDE, TOOLS, call

WANTED, ALLOWED = (f"{GOOD}\n{call('tide', port='Hull', days=days)}" for days in ("three", 3))
REFUSE = {"vllm_xargs": {"hermes_xml_refuse_steered": 1, "hermes_xml_report_overrides": 0, **TYPES["vllm_xargs"]}}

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
def test_a_problem_names_its_call_and_a_refusal_is_marked_in_its_id(server, route, stream):
    got = ask(server, answer(f"{GOOD}\n{call('tide', port='Ely' * 99)}"), route, stream, limit=200)
    ids, (problem,) = ids_and_problems(got, route)
    assert (problem["call_index"], problem["call_id"]) == (1, ids[1])
    assert [call_id.startswith("call_refused_cut_call") for call_id in ids] == [False, True]


@streamed_and_not
@pytest.mark.parametrize("route", ROUTES[:2] if vllm_before("0.29") else ROUTES)  # /v1/messages took no `vllm_xargs`
def test_a_steered_call_is_refused_on_request_and_no_other(drafting_server, route, stream):
    got = ask(drafting_server, answer(WANTED, ALLOWED), route, stream, **REFUSE)
    first, (name, arguments) = got.calls
    assert (first, name, got.problems) == (GOOD_CALL, REFUSED_NAME, ["steered_value"])
    assert "an integer, at most 14" in arguments[REFUSED_NAME]


def test_steered_calls_cannot_be_refused_where_rendering_stands_apart(drafting_server):
    # vLLM 0.20 drops the connection after these errors.
    client = openai_client(drafting_server.url).with_options(default_headers={"Connection": "close"})
    body = {"model": MODEL, "messages": [user(GOOD)], "tools": TOOLS}
    with pytest.raises(openai.BadRequestError, match="cannot refuse steered calls"):
        client.post("/chat/completions/render", body=body | REFUSE, cast_to=object)
    rendered = client.post("/chat/completions/render", body=body, cast_to=object)
    rendered["sampling_params"]["extra_args"] |= REFUSE["vllm_xargs"]
    with pytest.raises(openai.APIStatusError, match="cannot refuse steered calls"):
        client.post(f"{drafting_server.url}/inference/v1/generate", body=rendered, cast_to=object)


@pytest.mark.parametrize("user_agent", ["a proxy", "langchain-anthropic/1.9.3"])
def test_no_write_on_messages_announces_a_call_without_its_arguments(server, user_agent):
    """If the stream ended after such a write, LangChain would run the tool with none."""
    tools = [{"name": tool["function"]["name"], "input_schema": tool["function"]["parameters"]} for tool in TOOLS]
    messages = [user(*answer(f"{call('tide', port='Hull')}\n{call('tide', port='Wells')}"))]
    body = {"model": MODEL, "messages": messages, "tools": tools, "max_tokens": 500, "stream": True}
    headers = {"Content-Type": "application/json", "User-Agent": user_agent}
    with urlopen(Request(f"{server.url}/v1/messages", json.dumps(body).encode(), headers)) as reply:
        writes = list(iter(reply.read1, b""))  # never more than one of HTTP's chunks
    first, second = (write for write in writes if b'"tide"' in write)
    assert b"Hull" in first and b"Wells" in second


def next_prompt(server, calls):
    results = [{"role": "tool", "tool_call_id": each["id"], "content": "No such tool."} for each in calls]
    messages = [{"role": "user", "content": "When?"}, {"role": "assistant", "tool_calls": calls}, *results]
    client, url = openai_client(server.url), server.url
    tokens = client.post(f"{url}/tokenize", body={"messages": messages, "tools": TOOLS}, cast_to=object)["tokens"]
    return client.post(f"{url}/detokenize", body={"tokens": tokens}, cast_to=object)["prompt"]


@pytest.mark.parametrize("user_agent", ["a client", "Agents/Python 0.28"])
def test_the_model_reads_what_it_wrote_and_why_that_was_not_run(server, user_agent):
    text = call("tide", port="Ély", days=30)
    got = ask(server, answer(text), tools=[STRICT_TIDE], headers={"User-Agent": user_agent})
    (sent,) = [each.model_dump() for each in got.raw.choices[0].message.tool_calls]
    assert (got.calls[0] == ("tide", None)) == user_agent.startswith("Agents")
    prompt = next_prompt(server, [sent])
    assert text in prompt and "This call was not run. The value of `days` must fit maximum: 14." in prompt
    assert "hermes_xml" not in prompt and "No such tool." not in prompt
    # opencode renames it, and quotes the arguments in an error of its own.
    error = {"tool": "tide", "error": f"Invalid input: Text: Not run: {sent['function']['arguments']}.\nError message"}
    assert text in next_prompt(server, [sent | {"function": {"name": "invalid", "arguments": json.dumps(error)}}])
    # Some clients keep only the id.
    prompt = next_prompt(server, [sent | {"function": {"name": "invalid", "arguments": json.dumps({})}}])
    assert "This call was not run. The cause was: invalid value." in prompt
