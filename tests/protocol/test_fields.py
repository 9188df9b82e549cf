"""The manual's lists of fields, against the SDKs' types. tests/live sends each kind of entry and part to a server."""

import pytest

from hermes_xml.protocol.rewrites.table import rewrite_body
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES, ROUTES, RequestError
from hermes_xml.protocol.view import view_request
from hermes_xml.server.symbols import api_class, find
from tests.protocol.sdk_types import REQUESTS, entries, fate_of, fields, name_of, parts, sample, tools

on_every_route = pytest.mark.parametrize("route", ROUTES)


@on_every_route
def test_the_manual_gives_the_fate_of_all_that_the_sdk_can_send(route):
    named = {
        "Field": fields(REQUESTS[route]),
        "Entry": map(name_of, entries(route)),
        "Part": map(name_of, parts(route)),
        "Tool": map(name_of, tools(route)),
    }
    assert [(place, name) for place in named for name in named[place] if not fate_of(route, place, name)] == []


def fate_in_code(route, body):
    try:
        rewritten = rewrite_body(body, Target(route=route))
    except RequestError:
        return "400"
    return "ignored" if rewritten.left_out else "rewritten" if rewritten.applied else None


@on_every_route
def test_each_field_has_the_fate_that_the_manual_gives(route):
    model = {
        CHAT: api_class("ChatCompletionRequest"),
        RESPONSES: api_class("ResponsesRequest"),
        MESSAGES: find("vllm.entrypoints.anthropic.protocol:AnthropicMessagesRequest"),
    }[route]
    for name, hint in fields(REQUESTS[route]).items():
        fate = fate_of(route, "Field", name)
        if fate == "read":
            assert name in model.model_fields
        elif name not in model.model_fields:
            beside = {"functions": [{"name": "tide"}]} if name == "function_call" else {}
            assert (name, fate_in_code(route, {name: sample(hint), **beside}) or "ignored") == (name, fate)


@pytest.mark.parametrize("route", [RESPONSES, MESSAGES])
def test_each_tool_is_offered_left_out_or_refused_by_its_type(route):
    for tool in map(sample, tools(route)):
        fate, body = fate_of(route, "Tool", tool["type"]), {"tools": [tool | {"environment": None}]}
        if fate == "400":
            with pytest.raises(RequestError, match=tool["type"]):
                view_request(body, route)
        elif tool["type"] != "tool_search":  # which of the two runs it is for the client to say
            view = view_request(body, route)
            assert (tool["type"], bool(view.tools), bool(view.left_out)) == (
                tool["type"],
                fate != "ignored",
                fate == "ignored",
            )


def test_a_shell_that_the_provider_hosts_is_left_out():
    body = {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}
    assert view_request(body, RESPONSES).left_out == ("shell",)
