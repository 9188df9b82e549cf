"""Overrides and the thinking budget, as vLLM's own model runner meets them."""

import pytest

from benchmarks.scripted import load_tokenizer
from benchmarks.versions import vllm_before
from tests.runner.turns import calls_of, demo_turn, forced_turn, send_at_once

NOT_IN_THE_ENUM = "Switch the kitchenette light on."


def problems_of(reply):
    problems = getattr(reply.choices[0].message, "hermes_xml_problems", [])
    return {(problem["code"], problem["key"]) for problem in problems}


def test_a_room_that_is_not_in_the_enum_is_never_changed_in_silence(small_server):
    turns = [
        demo_turn(NOT_IN_THE_ENUM, hermes_xml_constrain="types"),
        demo_turn(NOT_IN_THE_ENUM, hermes_xml_constrain="form"),
        demo_turn("Switch the kitchen light on.", hermes_xml_constrain="types"),
    ]
    steered, passed_on, unhelped = send_at_once(small_server, turns)
    assert (calls_of(steered)[0][1]["room"], problems_of(steered)) == ("kitchen", {("steered_value", "room")})
    assert (calls_of(passed_on)[0][1]["room"], problems_of(passed_on)) == ("kitchenette", {("invalid_value", "room")})
    assert (calls_of(unhelped), problems_of(unhelped)) == (calls_of(steered), set())


@pytest.mark.long
def test_overrides_arrive_under_mtp(mtp_server):
    """The model is random, so the mask has to overrule it in the markup and in the value."""
    for reply in send_at_once(mtp_server, [forced_turn("Pick one."), forced_turn("Pick another.")]):
        assert ("steered_value", "n") in problems_of(reply)
        assert reply.kv_transfer_params is None


@pytest.mark.long
@pytest.mark.skipif(vllm_before("0.35"), reason="this vLLM refuses logit_bias under speculation")
def test_a_think_tag_in_the_answer_does_not_start_the_budget_again(mtp_server):
    """The bias makes the model write `<think>` wherever it may. With no calls to guard, each brings a `</think>`."""
    opener, closer = (load_tokenizer("small").token_to_id(tag) for tag in ("<think>", "</think>"))
    turn = forced_turn("Pick one.") | {"logit_bias": {opener: 100}, "max_tokens": 10}
    turn["extra_body"] |= {"chat_template_kwargs": {"enable_thinking": True}, "thinking_token_budget": 0}
    replies = send_at_once(mtp_server, [turn | {"tool_choice": choice} for choice in ("auto", "none")])
    guarded, unguarded = (reply.choices[0].token_ids for reply in replies)
    assert closer in unguarded[-6:]
    assert guarded[0] == closer and guarded[-6:] == [opener] * 6
