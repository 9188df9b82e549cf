"""Loops, wherever they are; reasoning that nears the limit or spends its budget; and an agent that repeats itself."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import product

import pytest

from benchmarks.scripted import MODEL, THREE_DRAFTS, load_tokenizer
from hermes_xml.logits.watch import CLOSING_SENTENCE
from hermes_xml.protocol.refused_call import REFUSED_NAME
from tests.live.clients import ROUTES, ask, lines_with, metrics, openai_client, user
from tests.live.scenarios import answer, level
from tests.samples import GOOD, GOOD_CALL, THOUGHT, TOOLS, call
from tests.servers import forked_server

LOOP = "Wait, let me check that again.\n" * 75
_chance = random.Random(0)
RAMBLE = "\n".join("".join(_chance.choices("abcdefgh ", k=20)) for _ in range(105))
ENDING = f"The end.\n</think>\n\n{GOOD}"
RUNAWAYS = {"reasoning_loop": (LOOP, 3000), "reasoning_limit": (RAMBLE, 4096)}
RUNS = list(product(RUNAWAYS, ROUTES, (False, True)))


@pytest.fixture(scope="module")
def answers(drafting_server):
    def run(code, route, stream):
        text, limit = RUNAWAYS[code]
        return ask(drafting_server, [text + ENDING], route, stream, limit=limit)

    with ThreadPoolExecutor(len(RUNS)) as pool:
        return {each: pool.submit(run, *each) for each in RUNS}


@pytest.mark.parametrize(("code", "route", "stream"), RUNS)
def test_runaway_reasoning_is_closed_after_a_line_and_the_turn_ends_in_a_call(answers, code, route, stream):
    got, (text, _) = answers[code, route, stream].result(), RUNAWAYS[code]
    assert (got.calls, got.cut) == ([GOOD_CALL], False)
    reasoning, sentence, _ = got.reasoning.rpartition(CLOSING_SENTENCE)
    assert sentence and reasoning.endswith("\n") and reasoning in text
    assert got.problems == [code]


def test_each_choice_is_closed_counted_and_logged_by_itself(drafting_server):
    before = metrics(drafting_server)["problems_total", "reasoning_loop"]
    choices = ask(drafting_server, [LOOP + ENDING], n=2, vllm_xargs={"hermes_xml_report_overrides": 0})
    assert [(each.calls, each.problems) for each in choices] == [([GOOD_CALL], ["reasoning_loop"])] * 2
    assert metrics(drafting_server)["problems_total", "reasoning_loop"] == before + 2
    assert "".join(lines_with(drafting_server, choices[0].raw.id)).count('"code": "reasoning_loop"') == 2


@pytest.mark.parametrize(("code", "switch"), [("reasoning_loop", "close_loops"), ("reasoning_limit", "close_at_limit")])
def test_each_has_a_switch(drafting_server, code, switch):
    text, limit = RUNAWAYS[code]
    got = ask(drafting_server, [text + ENDING], limit=limit, vllm_xargs={f"hermes_xml_{switch}": 0})
    assert (got.reasoning.strip(), got.calls, got.problems) == (text + "The end.", [GOOD_CALL], [])


@pytest.mark.parametrize("name", ["off", "types"])
def test_a_budget_is_no_problem_and_stays_out_of_the_arguments(drafting_server, name):
    value = f"Templates write <think> and go on: {RAMBLE[:99]}"
    got = ask(drafting_server, [RAMBLE + THOUGHT + call("tide", port=value)], thinking_token_budget=50, **level(name))
    assert got.reasoning.strip() == RAMBLE[:63].lstrip() + CLOSING_SENTENCE
    assert (got.calls, got.problems) == ([("tide", {"port": value})], [])


def test_a_budget_leaves_the_level_off_unmasked(drafting_server):
    got = ask(drafting_server, answer(call("tide", port="Ely", days="x")), thinking_token_budget=50, **level("off"))
    assert got.calls == [("tide", {"port": "Ely", "days": "x"})]


def test_a_rendered_request_keeps_its_budget(drafting_server):
    body = {"model": MODEL, "messages": [user(RAMBLE + ENDING)], "tools": TOOLS, "thinking_token_budget": 50}
    client = openai_client(drafting_server.url)
    rendered = client.post("/chat/completions/render", body=body | {"max_tokens": 300}, cast_to=object)
    reply = client.post(f"{drafting_server.url}/inference/v1/generate", body=rendered, cast_to=object)
    text = load_tokenizer("small").decode(reply["choices"][0]["token_ids"])
    assert text == f"{RAMBLE[:63]}{CLOSING_SENTENCE}\n</think>\n\n{GOOD}"


CYCLE = "\n".join(call("tide", port=port) for port in "abc" * 9)
# Each loop's text, and the names of the calls that the client gets.
LOOPS = {
    "answer_loop": (LOOP * 2, []),
    "value_loop": (f"{GOOD}\n{call('tide', port=LOOP * 3)}", ["tide", REFUSED_NAME]),
    "call_cycle": (CYCLE, ["tide"] * 9 + [REFUSED_NAME]),
}


@pytest.fixture(scope="module", params=["drafting_server", pytest.param(15, marks=pytest.mark.long)])
def ended_loops(request):
    """The replies of the server with three drafts, or of one with so many."""
    drafts = THREE_DRAFTS[0], json.dumps(json.loads(THREE_DRAFTS[1]) | {"num_speculative_tokens": request.param})
    is_shared = request.param == "drafting_server"
    serving = nullcontext(request.getfixturevalue(request.param)) if is_shared else forked_server(*drafts)
    with serving as server:
        texts = {code: THOUGHT + text for code, (text, _) in LOOPS.items()}
        texts["reasoning_loop"] = f"They look like `<think>why</think>` here.\n{LOOP}{ENDING}"
        runs = [(code, route, route != "messages") for code in texts for route in ("chat", "messages")]
        with ThreadPoolExecutor(len(runs)) as pool:
            return {run[:2]: pool.submit(ask, server, [texts[run[0]]], *run[1:], limit=9000) for run in runs}


@pytest.mark.parametrize("route", ["chat", "messages"])
@pytest.mark.parametrize("code", [*LOOPS, "reasoning_loop"])
def test_a_loop_is_ended_wherever_it_is(ended_loops, code, route):
    got = ended_loops[code, route].result()
    names = LOOPS[code][1] if code in LOOPS else ["tide"]
    assert ([name for name, _ in got.calls], got.problems, got.cut) == (names, [code], False)


def test_a_request_that_asks_for_length_is_left_alone(drafting_server):
    assert ask(drafting_server, answer(LOOP), min_tokens=5).content.strip() == LOOP.strip()


def history(route, results):
    name, arguments = GOOD_CALL
    items = [{"role": "user", "content": "When is high water?"}]
    for index, result in enumerate(results):
        function, call_id = {"name": name, "arguments": json.dumps(arguments)}, f"call_{index}"
        items += {
            "chat": [
                {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": call_id, "content": result},
            ],
            "responses": [
                {"type": "function_call", "call_id": call_id, **function},
                {"type": "function_call_output", "call_id": call_id, "output": result},
            ],
        }[route]
    return items


@pytest.mark.parametrize("route", ["chat", "responses"])
@pytest.mark.parametrize(
    ("results", "text", "problems"),
    [(["Six.", "Six."], GOOD, ["repeated_turn"]), (["Six.", "Ten."], GOOD, []), (["Six.", "Six."], call("clock"), [])],
)
def test_a_third_equal_call_is_reported_and_passed_on(server, route, results, text, problems):
    got = ask(server, answer(text), route, history=history(route, results))
    assert (len(got.calls), got.problems) == (1, problems)


def test_a_repeated_turn_is_placed_at_its_first_call(server):
    (text,) = answer(f"{GOOD}\n{call('tide', port='Wells')}")
    got = ask(server, [text], history=history("chat", ["Six.", "Six."]))
    (problem,) = got.raw.choices[0].message.hermes_xml_problems
    assert (problem["call_index"], problem["offset"]) == (0, text.index("<function="))
