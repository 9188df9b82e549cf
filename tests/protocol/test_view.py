"""A request's tools and choice, as the server and the commands both read them."""

import copy
import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_xml.protocol.restore import Restorer
from hermes_xml.protocol.rewrites.table import rewrite_body
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES, ROUTES, RequestError, route_of
from hermes_xml.protocol.view import view_request
from hermes_xml.server.api.plan import tool_choice_of
from tests.protocol.samples import FLAT_TIDE, GRAMMAR, MESSAGES_TIDE, NOTE, PATCH, SEA, say
from tests.samples import TIDE

SEARCH = {"type": "web_search_20250305", "name": "web_search"}
HELLO = [say("user", "Hello.")]
BODIES = {
    CHAT: {"messages": HELLO, "tools": [TIDE, {"type": "web_search"}]},
    RESPONSES: {"input": HELLO, "tools": [FLAT_TIDE, {"type": "web_search"}]},
    MESSAGES: {"messages": HELLO, "tools": [MESSAGES_TIDE, SEARCH]},
}


def names(tools):
    return [tool["function"]["name"] for tool in tools]


@pytest.mark.parametrize("route", ROUTES)
def test_a_providers_tool_is_left_out(route):
    body = copy.deepcopy(BODIES[route])
    view = view_request(body)
    assert (view.route, names(view.tools), view.left_out) == (route, ["tide"], ("web_search",))
    assert body == BODIES[route]


@pytest.mark.parametrize(
    ("route", "changes"),
    [
        (CHAT, {"tool_choice": {"type": "function", "function": {"name": "web_search"}}}),
        (RESPONSES, {"tool_choice": {"type": "web_search"}}),
        (MESSAGES, {"tool_choice": {"type": "tool", "name": "web_search"}}),
        (MESSAGES, {"tool_choice": {"type": "any"}, "tools": [SEARCH]}),
    ],
)
def test_a_request_that_insists_on_a_providers_tool_is_refused(route, changes):
    with pytest.raises(RequestError, match="provider's own"):
        view_request(BODIES[route] | changes, route)


@pytest.mark.parametrize("route", [CHAT, RESPONSES])
def test_a_function_with_a_mistyped_type_is_not_taken_for_a_providers_tool(route):
    body = BODIES[route] | {"tools": [FLAT_TIDE | {"type": "functon"}]}
    assert rewrite_body(body, Target(route=route)).body == body


def test_a_grammar_reaches_the_mask_as_a_keyword_and_the_model_as_text():
    view = view_request({"input": "Hello.", "tools": [PATCH]})
    assert view.tool_choice.tools[0]["function"]["parameters"]["properties"]["input"]["x-grammar"] == GRAMMAR
    assert "x-grammar" not in json.dumps(view.tools)
    assert GRAMMAR["definition"] in view.tools[0]["function"]["description"]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([{"type": "namespace", "name": "sea"}], ["sea__tide", "sea__note"]),
        ([{"type": "namespace", "name": "sea", "tools": [{"type": "custom", "name": "note"}]}], ["sea__note"]),
        ([{"type": "function", "name": "tide", "namespace": "sea"}], ["sea__tide"]),
        ([{"type": "function", "name": "sea__tide"}], ["sea__tide"]),
        ([{"type": "function", "name": "tide"}], ["tide"]),
        ([{"type": "custom", "name": "note"}, {"type": "tool_search"}], ["sea__note", "tool_search"]),
    ],
)
def test_allowed_tools_narrow_the_mask_and_not_the_prompt(entries, expected):
    tools = [FLAT_TIDE, SEA, {"type": "tool_search", "execution": "client"}]
    choice = {"type": "allowed_tools", "mode": "required", "tools": entries}
    view = view_request({"input": "Hello.", "tools": tools, "tool_choice": choice})
    assert (names(view.tool_choice.tools), view.tool_choice.required) == (expected, True)
    assert names(view.tools) == ["tide", "sea__tide", "sea__note", "tool_search"]


def test_a_named_tool_is_found_in_its_namespace():
    body = {"input": "Hello.", "tools": [SEA], "tool_choice": {"type": "custom", "name": "note"}}
    assert view_request(body).tool_choice.named == "sea__note"
    with pytest.raises(RequestError, match="give its namespace"):
        view_request(body | {"tools": [SEA, SEA | {"name": "lake"}]})


def test_additional_tools_join_the_others_and_the_last_definition_wins():
    later = [FLAT_TIDE | {"description": "New."}, SEA | {"tools": [PATCH]}]
    items = [{"type": "additional_tools", "role": "developer", "tools": tools} for tools in ([SEA, NOTE], later)]
    view = view_request({"input": [*items, *HELLO], "tools": [FLAT_TIDE]})
    assert names(view.tools) == ["tide", "sea__tide", "sea__note", "sea__patch", "note"]
    assert view.tools[0]["function"]["description"] == "New."
    assert [message.where for message in view.messages] == ["input[2]"]


def test_a_tool_that_a_search_found_can_be_called_but_is_not_listed():
    found = {"type": "tool_search_output", "call_id": "c", "tools": [SEA]}
    view = view_request({"input": [*HELLO, found], "tools": [FLAT_TIDE]})
    assert (names(view.tools), names(view.tool_choice.tools)) == (["tide"], ["tide", "sea__tide", "sea__note"])


def test_a_tool_that_a_search_found_counts_beside_a_providers_tool():
    found = {"type": "tool_search_output", "call_id": "c", "tools": [PATCH]}
    body = {"input": [*HELLO, found], "tools": [{"type": "web_search"}]}
    assert view_request(body | {"tool_choice": "none"}).tool_choice.tools == []
    view = view_request(body | {"tool_choice": "required"})
    assert (names(view.tool_choice.tools), view.tool_choice.required) == (["patch"], True)
    assert "x-grammar" not in json.dumps(rewrite_body(body, Target(route=RESPONSES)).body)


def test_a_reply_shows_an_additional_tool_as_it_was_declared():
    body = {"input": [{"type": "additional_tools", "tools": [PATCH]}, *HELLO]}
    rewritten = rewrite_body(body, Target(route=RESPONSES))
    reply = Restorer(body, rewritten.originals).response({"tools": rewritten.body["tools"], "output": []})
    assert reply["tools"] == [PATCH]


def test_a_stray_type_inside_a_function_does_not_hide_it():
    function = TIDE["function"] | {"type": "object"}
    assert names(view_request({"messages": HELLO, "tools": [TIDE | {"function": function}]}).tool_choice.tools) == [
        "tide"
    ]
    request = SimpleNamespace(tools=[SimpleNamespace(function=function)], tool_choice="auto")
    assert names(tool_choice_of(request).tools) == ["tide"]


def test_an_assistants_items_make_one_message():
    items = [
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {"type": "custom_tool_call", "call_id": "c", "namespace": "sea", "name": "note", "input": "Low."},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "Kept."},
    ]
    assistant, result = (message.body for message in view_request({"input": items, "tools": [SEA]}).messages)
    assert assistant["reasoning"] == "Hm."
    assert assistant["tool_calls"][0]["function"] == {"name": "sea__note", "arguments": '{"input": "Low."}'}
    assert (result["role"], result["content"]) == ("tool", "Kept.")


WORDS = "tools input messages tool_choice type name namespace custom function role content format grammar mode"
words = st.sampled_from([*WORDS.split(), "allowed_tools", "additional_tools", "tool_search", "custom_tool_call"])
junk = st.recursive(
    st.none() | st.integers(0, 1) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.fixed_dictionaries(dict.fromkeys(["tools", "tool_choice", "input", "messages"], junk)))
def test_a_malformed_body_is_a_request_error_and_no_other(body):
    for route in (*ROUTES, None):
        try:
            assert view_request(body, route).route == (route or route_of(body))
        except RequestError as error:
            assert str(error)
