"""The mask, applied by vLLM's own kernel and sampler."""

import pytest

from tests.runner.turns import PICK, calls_of, demo_turn, forced_turn, send, send_at_once


def test_the_mask_keeps_a_real_model_to_an_enum(small_server):
    reply = send(small_server, demo_turn("Switch the kitchenette light on.", hermes_xml_constrain="types"))
    assert calls_of(reply) == [("switch_light", {"room": "kitchen", "on": True})]
    assert reply.choices[0].finish_reason == "tool_calls"


@pytest.mark.long
def test_masked_requests_share_steps_under_mtp(mtp_server):
    """Each request has a name of its own, so a mask that reached the wrong row would show."""
    names = ["a", "bb", "ccc", "dddd"]
    tools = [{**PICK, "function": {**PICK["function"], "name": name}} for name in names]
    turns = [forced_turn("Pick one.", [each]) for each in tools]
    turns[-1]["temperature"] = 1
    members = PICK["function"]["parameters"]["properties"]["n"]["enum"]
    for name, reply in zip(names, send_at_once(mtp_server, turns), strict=True):
        assert calls_of(reply) in [[(name, {"n": member})] for member in members]
        assert reply.choices[0].finish_reason == "tool_calls"
