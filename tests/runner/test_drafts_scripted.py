"""Drafts from the tools in vLLM's real engine, with the scripted model. Steps are counted, never timed."""

import pytest

from benchmarks.scripted import MODEL, script, scripted_server
from hermes_xml.cli.launch import TOOL_DRAFTS
from hermes_xml.grammar import LEVELS
from hermes_xml.server.drafts import OUTLINE
from tests.runner.drafting import COUNT_PASSES, metric, needs_drafts, passes
from tests.runner.turns import calls_of, client_of
from tests.samples import GOOD, GOOD_CALL, TOOLS, call, tool

pytestmark = needs_drafts


@pytest.fixture(scope="module")
def server():
    with scripted_server(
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
def test_a_call_takes_fewer_passes_at_every_level(server, level):
    drafted, plain = (ask(server, GOOD, hermes_xml_constrain=level, hermes_xml_drafts=on) for on in (1, 0))
    assert calls_of(drafted) == calls_of(plain) == [GOOD_CALL]
    assert passes(drafted) < 0.45 * passes(plain)


def test_a_draft_cannot_carry_a_wrong_value_past_the_mask(server):
    """Lookup offers the first call's string for the second call's integer, and the model would take it."""
    first = call("tide", port="1 or two")
    wrong, right = (f"{first}\n{call('tide', port='Ely', days=days)}" for days in ("1 or two", "1"))
    assert calls_of(ask(server, wrong, right))[1] == ("tide", {"port": "Ely", "days": 1})


def test_beside_prose_the_engine_does_not_wait_and_a_call_still_gains(server):
    alone = ask(server, GOOD)
    with ask(server, "Some prose. " * 5000, tools=None, stream=True) as prose:
        next(chunk for chunk in prose if chunk.choices[0].delta.content)
        beside = ask(server, GOOD)
    assert calls_of(beside) == [GOOD_CALL]
    assert passes(alone) < passes(beside) < 0.6 * beside.usage.completion_tokens


def test_each_choice_gets_the_same_call(server):
    reply = ask(server, GOOD, n=3)
    assert [len(choice.message.tool_calls) for choice in reply.choices] == [1, 1, 1]
    assert len({choice.message.tool_calls[0].function.arguments for choice in reply.choices}) == 1


def test_no_outline_comes_back_in_a_reply(server):
    assert OUTLINE not in ask(server, GOOD).model_dump_json()


@pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")
def test_an_outline_from_a_client_never_reaches_the_engine(server):
    extras = {"vllm_xargs": {OUTLINE: "not an outline"}}
    reply = client_of(server).completions.create(model=MODEL, prompt=script("Hi."), extra_body=extras)
    assert reply.choices[0].text == "Hi."
    assert "this is not an outline" not in server.log_path.read_text()


def test_drafted_requests_are_counted(server):
    before = metric(server, "hermes_xml_drafted_requests_total")
    ask(server, GOOD)
    ask(server, GOOD, hermes_xml_drafts=0)
    ask(server, "Hi.", tools=None)
    assert metric(server, "hermes_xml_drafted_requests_total") == before + 1


@pytest.mark.parametrize("fault", ["fails_to_start", "fails_to_read", "guesses_no_token"])
def test_a_fault_in_the_predictor_costs_one_request_its_drafts_and_no_more(server, fault):
    struck, next_one = (ask(server, GOOD, tools=tools) for tools in ([*TOOLS, tool(fault, {})], TOOLS))
    assert calls_of(struck) == calls_of(next_one) == [GOOD_CALL]
    assert passes(struck) > 2 * passes(next_one)
    log = server.log_path.read_text()
    assert "run without drafts" in log and log.count("could not predict") <= 1
