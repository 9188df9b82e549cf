"""Every scenario, streamed and not, with and without speculation. They run many at a time, as a server's load does.

`SCENARIOS_TEMPLATE=FILE` runs them under that chat template in place of ours.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import ANY

import pytest

from benchmarks.scripted import THREE_DRAFTS, scripted_server
from hermes_xml.protocol.refused_call import REFUSED_NAME
from tests.live.clients import ROUTES, ask, lines_with
from tests.live.scenarios import ON_CHAT, ON_EVERY_ROUTE

TEMPLATE = os.environ.get("SCENARIOS_TEMPLATE")
SCENARIOS = ON_EVERY_ROUTE | ON_CHAT
RUNS = [
    (name, route, stream)
    for name in SCENARIOS
    for route in (ROUTES if name in ON_EVERY_ROUTE else ["chat"])
    for stream in (False, True)
]


@pytest.fixture(scope="module", params=["server", "drafting_server"])
def serving(request):
    if not TEMPLATE:
        yield request.getfixturevalue(request.param)
        return
    path = Path(TEMPLATE).resolve(strict=True)
    drafts = THREE_DRAFTS if request.param == "drafting_server" else ()
    with scripted_server("--chat-template", str(path), *drafts) as running:
        yield running


@pytest.fixture(scope="module")
def answers(serving):
    with ThreadPoolExecutor(24) as pool:
        return {
            (name, route, stream): pool.submit(
                ask, serving, SCENARIOS[name].texts, route, stream, **SCENARIOS[name].request
            )
            for name, route, stream in RUNS
        }


def squeezed(text):
    return "".join(text.split())


def test_the_template_passes_the_check_at_start_up(serving):
    assert lines_with(serving, "at odds with the mask") == []


@pytest.mark.parametrize(("name", "route", "stream"), RUNS)
def test_scenario(answers, name, route, stream):
    scenario, answer = SCENARIOS[name], answers[name, route, stream].result()
    # A stream cannot take back the start of a call, so that ends in arguments that are not JSON.
    refusal = ("tide", None) if stream and "streams" in name else (REFUSED_NAME, ANY)
    assert answer.calls == scenario.calls + [refusal] * scenario.refused
    assert answer.cut == scenario.cut
    if scenario.content is not None:
        assert squeezed(answer.content) == squeezed(scenario.content)
    if scenario.reasoning is not None:
        assert answer.reasoning.strip() == scenario.reasoning
    if scenario.causes is not None:
        assert set(answer.problems) == set(scenario.causes.split())
    if not scenario.cut and route == "messages":
        assert answer.finish == ("tool_use" if answer.calls else "end_turn")
    if not scenario.cut and route == "chat":
        named = scenario.request.get("choice") == "tide"
        assert answer.finish == ("tool_calls" if answer.calls and not named else "stop")
