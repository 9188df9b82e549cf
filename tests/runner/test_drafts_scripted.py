"""Drafts from the tools in vLLM's real engine, with the scripted model. Steps are counted, never timed."""

import openai
import pytest

from benchmarks.scripted import MODEL, script
from hermes_xml.cli.launch import TOOL_DRAFTS
from hermes_xml.grammar import LEVELS
from hermes_xml.server.instructions import INSTRUCTIONS
from tests.runner.drafting import COUNT_PASSES, metric, needs_drafts, passes
from tests.runner.turns import calls_of, client_of
from tests.samples import GOOD, GOOD_CALL, TOOLS, call, tool
from tests.servers import forked_server

pytestmark = [pytest.mark.long, needs_drafts]


@pytest.fixture(scope="module")
def server():
    with forked_server(
        *TOOL_DRAFTS, *COUNT_PASSES, "--worker-cls", "tests.runner.faulty_worker.FaultyWorker"
    ) as running:
        yield running


def ask(server, *texts, tools=TOOLS, stream=False, n=1, **xargs):
    return client_of(server).chat.completions.create(
        model=MODEL,
        messages=[{"role": "user", "content": script(*texts)}],
        max_tokens=100_000,
        stream=stream,
        n=n,
        extra_body={"chat_template_kwargs": {"enable_thinking": False}, "vllm_xargs": xargs},
        **({"tools": tools} if tools else {}),
    )


@pytest.mark.parametrize("level", LEVELS)
def test_a_call_takes_fewer_passes_than_with_suffix_alone_at_every_level(server, level):
    corrected, alone = (ask(server, GOOD, hermes_xml_constrain=level, hermes_xml_drafts=on) for on in (1, 0))
    assert calls_of(corrected) == calls_of(alone) == [GOOD_CALL]
    assert 1.1 * passes(corrected) < passes(alone) < 0.7 * alone.usage.completion_tokens


@pytest.mark.parametrize("tools", [TOOLS, None])
def test_prose_gets_the_drafts_of_suffix(server, tools):
    reply = ask(server, "Some prose. " * 20, tools=tools)
    assert passes(reply) < 0.4 * reply.usage.completion_tokens


def test_a_draft_cannot_carry_a_wrong_value_past_the_mask(server):
    """`suffix` drafts the first call's string for the second call's integer, and the model would take it."""
    first = call("tide", port="1 or two")
    wrong, right = (f"{first}\n{call('tide', port='Ely', days=days)}" for days in ("1 or two", "1"))
    assert calls_of(ask(server, wrong, right, hermes_xml_constrain="types"))[1] == ("tide", {"port": "Ely", "days": 1})


def test_a_call_gains_as_much_beside_another_request(server):
    alone = ask(server, GOOD)
    with ask(server, "Some prose. " * 5000, tools=None, stream=True) as prose:
        next(chunk for chunk in prose if chunk.choices[0].delta.content)
        beside = ask(server, GOOD)
    assert calls_of(beside) == [GOOD_CALL]
    assert passes(beside) == passes(alone)


def test_each_choice_gets_the_same_call(server):
    reply = ask(server, GOOD, n=3)
    assert [len(choice.message.tool_calls) for choice in reply.choices] == [1, 1, 1]
    assert len({choice.message.tool_calls[0].function.arguments for choice in reply.choices}) == 1


def test_no_signatures_come_back_in_a_reply(server):
    assert INSTRUCTIONS not in ask(server, GOOD).model_dump_json()


def test_instructions_from_a_client_get_a_400(server):
    with pytest.raises(openai.BadRequestError, match=f"no option '{INSTRUCTIONS}'"):
        ask(server, GOOD, **{INSTRUCTIONS: "not bytes"})


def test_drafted_requests_are_counted(server):
    before = metric(server, "hermes_xml_drafted_requests_total")
    ask(server, GOOD)
    ask(server, GOOD, hermes_xml_drafts=0)
    ask(server, "Hi.", tools=None)
    assert metric(server, "hermes_xml_drafted_requests_total") == before + 1


@pytest.mark.parametrize("fault", ["fails_to_start", "fails_to_read", "guesses_no_token"])
def test_a_fault_costs_one_request_its_corrections_and_no_more(server, fault):
    struck, next_one = (ask(server, GOOD, tools=tools) for tools in ([*TOOLS, tool(fault, {})], TOOLS))
    assert calls_of(struck) == calls_of(next_one) == [GOOD_CALL]
    assert passes(struck) > 1.1 * passes(next_one)
    log = server.log_path.read_text()
    assert "go uncorrected" in log and log.count("could not follow") <= 1
