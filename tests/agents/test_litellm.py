"""What docs/agents.md says that LiteLLM does to a request and its reply. `test_agents` runs whole jobs through it."""

import httpx
import pytest

from benchmarks.scripted import MODEL
from hermes_xml.protocol.refused_call import REFUSED_NAME
from tests.agents.rereading import HEADERS
from tests.live.clients import user
from tests.live.scenarios import SLIPS, answer, level
from tests.samples import GOOD, STRICT_TIDE, TIDE

MESSAGES = [user(*answer(SLIPS["type"].text, GOOD))]
AS_WRITTEN = "three"


def post(server, route, **body):
    reply = httpx.post(server.url + route, json={"model": MODEL, **body}, headers=HEADERS, trust_env=False, timeout=600)
    assert reply.status_code == 200, reply.text
    return reply.json()


def chat(server, **body):
    return post(server, "/v1/chat/completions", messages=MESSAGES, **body)["choices"][0]["message"]


def is_masked(arguments):
    return AS_WRITTEN not in str(arguments)


def test_the_problems_move_to_the_providers_fields(litellm):
    message = chat(litellm, tools=[TIDE])
    assert [problem["code"] for problem in message["provider_specific_fields"]["hermes_xml_problems"]] == ["wrong_type"]


@pytest.mark.parametrize(("name", "masked"), [("form", False), ("types", True)])
def test_a_requests_level_passes_through(litellm, name, masked):
    (call,) = chat(litellm, tools=[TIDE], **level(name))["tool_calls"]
    assert is_masked(call["function"]["arguments"]) == masked


def test_strict_is_lost_on_chat(litellm, agents_server):
    direct, proxied = (chat(server, tools=[STRICT_TIDE])["tool_calls"][0] for server in (agents_server, litellm))
    assert (direct["function"]["name"], proxied["function"]["name"]) == (REFUSED_NAME, "tide")


def test_strict_is_kept_on_responses(litellm):
    tools = [{"type": "function", **STRICT_TIDE["function"]}]
    items = post(litellm, "/v1/responses", input=MESSAGES, tools=tools)["output"]
    assert [item["name"] for item in items if item["type"] == "function_call"] == [REFUSED_NAME]
