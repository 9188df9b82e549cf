"""Turns that start inside the reasoning: empty ones, budgets, prefills, and requests that are rendered first."""

import openai
import pytest

from benchmarks.scripted import MODEL, load_tokenizer
from tests.live.clients import ask, openai_client, user
from tests.live.scenarios import DRIFTED, NO_THINKING, answer
from tests.samples import GOOD, GOOD_CALL, THOUGHT, TOOLS, call


@pytest.mark.parametrize("empty", ["Hm.", THOUGHT])
def test_a_turn_cannot_stop_without_an_answer_unless_that_is_turned_off(server, empty):
    texts = [empty, THOUGHT + "Six."]
    assert ask(server, texts).content == "Six."
    got = ask(server, texts, vllm_xargs={"hermes_xml_needs_answer": 0})
    assert (got.content, got.problems) == ("", ["empty_turn"])


@pytest.mark.parametrize(
    ("lead", "fields"), [(THOUGHT, {}), ("A thought that the budget ends." + THOUGHT, {}), ("", NO_THINKING)]
)
def test_a_think_tag_in_a_value_does_not_start_the_budget_again(drafting_server, lead, fields):
    value = "Templates write <think> and then go on for longer than the budget."
    got = ask(drafting_server, [lead + call("tide", port=value)], thinking_token_budget=10, **fields)
    assert got.calls == [("tide", {"port": value})]
    assert len(got.reasoning) <= 10


def continued(server, prefill, texts):
    messages = [user(*texts), {"role": "assistant", "content": prefill}]
    extras = {"continue_final_message": True, "add_generation_prompt": False}
    reply = openai_client(server.url).chat.completions.create(
        model=MODEL, messages=messages, tools=TOOLS, extra_body=extras
    )
    return reply.choices[0].message


def test_a_prefill_may_end_far_inside_the_reasoning(server):
    message = continued(server, "<think>\n" + "Tides turn. " * 50 + "So", answer(DRIFTED, GOOD))
    assert (message.reasoning.strip(), message.content) == ("Hm.", None)
    assert [each.function.name for each in message.tool_calls] == [GOOD_CALL[0]]


@pytest.mark.parametrize("end", ["<function=ti", "port>\nE", "3\n</parameter>\n"])
def test_a_prefill_that_ends_inside_a_call_gets_a_400(server, end):
    prefill, rest = GOOD.split(end)
    with pytest.raises(openai.BadRequestError, match="ends inside a tool call"):
        continued(server, prefill + end, [rest])


@pytest.mark.parametrize("prefill", ["Reasoning starts at `<think>` and calls at `<tool_call>`.", f"{GOOD}\nAnd"])
def test_a_prefill_may_speak_of_tags_and_hold_whole_calls(server, prefill):
    message = continued(server, prefill, [" so on."])
    assert (message.content, message.reasoning) == (" so on.", None)


def test_a_rendered_request_is_masked_from_its_first_token(drafting_server):
    body = {"model": MODEL, "messages": [user(f"Hm.\n{DRIFTED}", f"Hm.\n{GOOD}")], "tools": TOOLS, "max_tokens": 300}
    client = openai_client(drafting_server.url)
    rendered = client.post("/chat/completions/render", body=body, cast_to=object)
    reply = client.post(f"{drafting_server.url}/inference/v1/generate", body=rendered, cast_to=object)
    assert load_tokenizer("small").decode(reply["choices"][0]["token_ids"]) == f"Hm.\n{GOOD}"
    assert not reply.get("kv_transfer_params")
