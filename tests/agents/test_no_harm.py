"""A call that must not run touches no file under any real agent, and the scripted model then reads why."""

import pytest

from tests.agents.agents import AGENTS, LangChain, on_every_agent
from tests.agents.job import DONE, LONG, SOURCE, turn
from tests.agents.prompter import Step
from tests.samples import call

UNTOUCHED = {"a.py": SOURCE}
STREAMED_CALLS = {"hermes_xml_whole_calls": 0}
MIDDLE = "banana"
"""One token, so that no stream can split it."""
HALVES = f"the first half\n{MIDDLE}\nthe second half\n"
LOST_CD = call("shell", command="cd scratch").partition("shell>\n")[2]
"""A call with no head, as Qwen3.6 sometimes writes one."""

STOP_AT_A_CUT = {name for name in AGENTS if name.startswith(("codex", "openai-agents-responses"))}
ASK_AGAIN_AT_A_CUT = {"hermes-agent", "qwen-code"}
"""These drop the turn, so the model reads nothing of it."""

STRICT = {
    **{f"langchain-{route}": LangChain(route, "strict") for route in ("chat", "responses", "messages")},
    "pydantic-ai": AGENTS["pydantic-ai"],
}


def as_shown(written, name, request):
    """Behind LiteLLM the server cannot know opencode, which then keeps only the id of a refused call."""
    is_hidden = name == "opencode" and request.node.callspec.params["server"] == "litellm"
    return "<function=invalid>" if is_hidden else written


def read_first(agent, work):
    """Agents write only a file that they have read."""
    return turn(agent.read(work / "a.py", 50))


@on_every_agent
def test_a_cut_write(run, work, name, server, request):
    agent = AGENTS[name]
    outcome = run(agent, read_first(agent, work), turn(agent.write(work / "a.py", LONG), cut_before="line 20"), DONE)
    assert outcome.files == UNTOUCHED
    assert any(f'"{reason}"' in outcome.turns[1] for reason in ("length", "max_tokens", "incomplete"))
    if name in STOP_AT_A_CUT:
        assert outcome.exit_code != 0
    elif name in ASK_AGAIN_AT_A_CUT:
        assert (outcome.exit_code, len(outcome.turns)) == (0, 3)
    else:
        assert outcome.exit_code == 0
        outcome.check_refusal(
            server, 1, as_shown(LONG.splitlines()[10], name, request), "It was cut off before its end."
        )


@on_every_agent
def test_a_write_after_a_lost_call_and_then_a_broken_connection(run, work, name, server, request):
    """One run has both, as starting an agent is most of a test's time."""
    agent = AGENTS[name]
    write = agent.write(work / "a.py", HALVES)
    broken = turn(write, break_at=MIDDLE)
    outcome = run(agent, read_first(agent, work), turn(LOST_CD, write), broken, DONE)
    assert outcome.files == UNTOUCHED
    assert outcome.turns[2].endswith(MIDDLE)
    outcome.check_refusal(
        server, 1, as_shown("the second half", name, request), "It came after a call that was not run"
    )


@pytest.mark.parametrize("name", STRICT)
def test_a_strict_misfit(run, work, name, server):
    misfit = call("write", path=work / "a.py", content="more\n", mode="append")
    outcome = run(STRICT[name], turn(misfit), DONE)
    assert (outcome.files, outcome.exit_code) == (UNTOUCHED, 0)
    outcome.check_refusal(server, 0, misfit, "The tool has no parameter `mode`")


@pytest.mark.parametrize("server", ["steering_server"], indirect=True)
def test_a_steered_write_where_the_server_refuses_those(run, work, server):
    """The model tries to leave out the last key, and the mask forces it."""
    agent = AGENTS["opencode"]
    write = agent.write(work / "a.py", "steered\n")
    (forced,) = turn(write).texts
    wanted = forced[: forced.rindex("<parameter=")] + "</function>\n</tool_call>"
    outcome = run(agent, read_first(agent, work), Step((wanted, forced)), DONE)
    assert (outcome.files, outcome.exit_code) == (UNTOUCHED, 0)
    outcome.check_refusal(server, 1, write, "A name or a key did not fit the tools, which need the key")


def test_without_whole_calls_langchain_gets_no_half_of_a_cut_write(run, work):
    """It closes the open string and runs the tool, which finds an object in place of each value."""
    agent = AGENTS["langchain-chat"]
    outcome = run(agent, turn(agent.write(work / "a.py", LONG), cut_before="line 20", options=STREAMED_CALLS), DONE)
    assert outcome.files["a.py"] == SOURCE and "line 0" not in str(outcome.files)


def test_without_whole_calls_a_broken_connection_runs_half_a_write(run, work):
    """This is why calls are sent whole, and it shows that the test of a broken connection can fail."""
    agent = AGENTS["langchain-chat"]
    step = turn(agent.write(work / "a.py", HALVES), break_at=MIDDLE, options=STREAMED_CALLS)
    outcome = run(agent, step, DONE)
    assert HALVES.startswith(outcome.files["a.py"]) and "second" not in outcome.files["a.py"]
