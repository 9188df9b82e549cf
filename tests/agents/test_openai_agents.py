"""What only the OpenAI Agents SDK has: its own form of a refusal, handoffs, and an `output_type` beside tools."""

import pytest

from tests.agents.agents import SDK_MODES, OpenAIAgents
from tests.agents.job import DONE, SOURCE, THOUGHT, turn
from tests.agents.prompter import Step
from tests.samples import call

REPORT = '{"files": 1}'
HANDED_OVER = '{"assistant": "reviewer"}'
STRAY_KEY = "The tool has no parameter `mode`"

in_every_mode = pytest.mark.parametrize(("route", "delivery"), SDK_MODES)


@in_every_mode
def test_a_team_goes_on_after_refusals_and_ends_a_prose_answer_in_its_type(run, server, route, delivery):
    misfit, keyless_misfit = call("write", path="a.py", content="more\n", mode="append"), call("clear", mode="dry")
    handoff = call("transfer_to_reviewer", reason="The file is written.")
    steps = [
        turn(misfit),
        turn(keyless_misfit),
        turn("I will write it.\n", call("write", path="b.txt", content="b")),
        turn(handoff),
        # The script starts again in the second pass, where the format allows only the second text.
        Step((f"{THOUGHT}One file was written.", REPORT)),
    ]
    outcome = run(OpenAIAgents(route, delivery, "team"), *steps)
    assert (outcome.files, len(outcome.turns)) == ({"a.py": SOURCE, "b.txt": "b"}, len(steps))
    assert outcome.output.endswith("reviewer: Report(files=1)\n")
    outcome.check_refusal(server, 0, misfit, STRAY_KEY)
    outcome.check_refusal(server, 1, keyless_misfit, STRAY_KEY)
    shown, results = outcome.exchange(server, 3)
    assert handoff in shown and HANDED_OVER in results


@pytest.mark.parametrize(("route", "delivery"), [("chat", "streamed"), ("responses", "whole")])
def test_a_plain_handoff_and_an_answer_that_has_its_type_at_once(run, route, delivery):
    outcome = run(OpenAIAgents(route, delivery, "team"), turn(call("transfer_to_reviewer")), turn(REPORT))
    assert outcome.output.endswith("reviewer: Report(files=1)\n")
    assert "call_refused" not in outcome.turns[0]


def test_a_tool_that_is_built_by_hand_cannot_read_a_refused_call(run):
    misfit = call("write_unchecked", path="a.py", content="more\n", mode="append")
    outcome = run(OpenAIAgents("chat", "whole"), turn(misfit), DONE)
    assert outcome.files == {"a.py": SOURCE}
    assert "JSONDecodeError" in outcome.output
