"""Runaway reasoning of a real model, on vLLM's own model runner."""

import pytest

from benchmarks.real_runner import real_server
from hermes_xml.cli.launch import TOOL_DRAFTS
from tests.runner.drafting import needs_drafts
from tests.runner.turns import PROMPTS, calls_of, demo_turn, send, send_at_once, tokens_of

pytestmark = pytest.mark.long

SWITCHES_OFF = {"hermes_xml_close_loops": 0, "hermes_xml_close_at_limit": 0}


def thinking_turn(start, **xargs):
    """SmolLM2 was not trained to reason, so the turn begins its reasoning for it."""
    turn = demo_turn(PROMPTS[0], **xargs)
    turn["messages"] = [turn["messages"][-1], {"role": "assistant", "content": f"<think>\n{start}"}]
    turn["extra_body"] |= {"continue_final_message": True, "add_generation_prompt": False}
    return turn | {"tools": turn["tools"][:1], "tool_choice": "required", "parallel_tool_calls": False}


def codes_of(reply):
    return [problem["code"] for problem in getattr(reply.choices[0].message, "hermes_xml_problems", [])]


@needs_drafts
def test_a_loop_is_closed_and_the_turn_ends_in_a_valid_call():
    """The shared server's context is shorter than a loop."""
    turn = thinking_turn("Wait, let me check that again.\n" * 4 + "Wait,", hermes_xml_constrain="types")
    with real_server("small", "--max-model-len", "3072", *TOOL_DRAFTS) as server:
        reply = send(server, turn, max_tokens=2400)
    assert "reasoning_loop" in codes_of(reply)
    assert (len(calls_of(reply)), reply.choices[0].finish_reason) == (1, "tool_calls")
    assert not {"wrong_type", "invalid_value", "missing_key"} & set(codes_of(reply))


def test_a_turn_that_does_not_loop_has_the_same_tokens_with_the_switches_off(small_server):
    turns = [thinking_turn("The user wants", **xargs) | {"max_tokens": 40} for xargs in ({}, SWITCHES_OFF)]
    on, off = send_at_once(small_server, turns)
    assert tokens_of(on) == tokens_of(off) and len(tokens_of(on)) > 10
