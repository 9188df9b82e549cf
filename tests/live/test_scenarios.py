"""Every scenario, streamed and not, with and without speculation. They run many at a time, as a server's load does."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.live.clients import ROUTES, ask
from tests.live.scenarios import ON_CHAT, ON_EVERY_ROUTE

SCENARIOS = ON_EVERY_ROUTE | ON_CHAT
RUNS = [
    (name, route, stream)
    for name in SCENARIOS
    for route in (ROUTES if name in ON_EVERY_ROUTE else ["chat"])
    for stream in (False, True)
]


@pytest.fixture(scope="module", params=["server", "drafting_server"])
def answers(request):
    server = request.getfixturevalue(request.param)
    with ThreadPoolExecutor(24) as pool:
        return {
            (name, route, stream): pool.submit(
                ask, server, SCENARIOS[name].texts, route, stream, **SCENARIOS[name].request
            )
            for name, route, stream in RUNS
        }


def squeezed(text):
    return "".join(text.split())


@pytest.mark.parametrize(("name", "route", "stream"), RUNS)
def test_scenario(answers, name, route, stream):
    scenario, answer = SCENARIOS[name], answers[name, route, stream].result()
    # A stream cannot take back the start of a cut call, but no client can run it.
    unfinished = [("tide", None)] if scenario.causes == "cut_call" and stream else []
    assert answer.calls == scenario.calls + unfinished
    assert answer.cut == scenario.cut
    if scenario.content is not None:
        assert squeezed(answer.content) == squeezed(scenario.content)
    if scenario.reasoning is not None:
        assert answer.reasoning.strip() == scenario.reasoning
    if scenario.causes is not None and route != "messages":
        assert set(answer.problems) == set(scenario.causes.split())
    if not scenario.cut and route == "messages":
        assert answer.finish == ("tool_use" if scenario.calls else "end_turn")
    if not scenario.cut and route == "chat":
        named = scenario.request.get("choice") == "tide"
        assert answer.finish == ("tool_calls" if scenario.calls and not named else "stop")
