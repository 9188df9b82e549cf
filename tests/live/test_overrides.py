"""Where the mask overruled the scripted model: its first text is what it wants, and its second what is allowed."""

import pytest

from tests.live.clients import ask, metrics
from tests.live.scenarios import DRIFTS, TYPES, answer
from tests.samples import GOOD, GOOD_CALL, THOUGHT, call

# A token of this vocabulary is one byte, so these characters take two, three and four tokens.
LEAD = "Café, 潮, 🌊.\n"
WANTED = LEAD + call("tide", port="Ély", days="three")
ALLOWED = LEAD + call("tide", port="Ély", days=3)

streamed_and_not = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(params=["server", "drafting_server"])
def each_server(request):
    return request.getfixturevalue(request.param)


def the_problem(holder):
    (problem,) = holder.hermes_xml_problems
    return {key: problem[key] for key in ("code", "repaired", "tool", "key", "offset")}


def steered_days():
    offset = (THOUGHT + ALLOWED).index("3")
    return {"code": "steered_value", "repaired": False, "tool": "tide", "key": "days", "offset": offset}


@streamed_and_not
@pytest.mark.parametrize("fields", [{}, {"n": 3, "temperature": 1}, {"stop": ["a stop string that holds text back"]}])
def test_a_steered_value_is_reported_at_its_place(each_server, stream, fields):
    got = ask(each_server, answer(WANTED, ALLOWED), stream=stream, **{"n": 1, **fields}, **TYPES)
    assert [the_problem(choice.message) for choice in got[0].raw.choices] == [steered_days()] * fields.get("n", 1)


@streamed_and_not
def test_responses_report_it_too(each_server, stream):
    assert the_problem(ask(each_server, answer(WANTED, ALLOWED), "responses", stream, **TYPES).raw) == steered_days()


@pytest.mark.parametrize(
    ("wanted", "code"),
    [(call("tide", port="Ely", depth=3), "steered_key"), (DRIFTS["spaced opener"], "steered_markup")],
)
def test_keys_and_markup_are_reported_and_counted(server, wanted, code):
    before = metrics(server)
    got = ask(server, answer(wanted, GOOD), **TYPES)
    assert (got.calls, got.problems) == ([GOOD_CALL], [code])
    assert (metrics(server) - before)["problems_total", code] == 1


def test_nothing_of_ours_is_in_another_field(server):
    reply = ask(server, answer(WANTED, ALLOWED), **TYPES).raw.model_dump()
    (problem,) = reply["choices"][0]["message"].pop("hermes_xml_problems")
    assert reply["kv_transfer_params"] is None and "hermes_xml" not in str(reply) and "wanted" not in problem


def test_an_override_past_a_stop_string_is_not_reported(drafting_server):
    got = ask(drafting_server, answer(WANTED, ALLOWED), stop=["days"], **TYPES)
    assert got.problems == ["cut_call"]


def test_the_report_can_be_turned_off(server):
    got = ask(server, answer(WANTED, ALLOWED), vllm_xargs={"hermes_xml_report_overrides": 0, **TYPES["vllm_xargs"]})
    assert (got.calls, got.problems) == ([("tide", {"port": "Ély", "days": 3})], [])
