"""Real agents, each in an empty home, on real vLLM with the scripted model."""

import json
from dataclasses import dataclass

import pytest

from benchmarks.scripted import load_tokenizer
from hermes_xml.parsing.refused_call import NOT_RUN
from tests.agents.agents import AGENTS, LangChain
from tests.agents.processes import running
from tests.agents.prompter import Step, prompter
from tests.agents.rereading import Row, prompts_for, share_read_again, tokens_read_again, tool_changes
from tests.samples import call

SOURCE = "def f():\n    return 1\n# end\n"
OLD, NEW = "    return 1\n", '    if a < b and c > d:\n        return "</function>"\n    return None\n'
TRICKY = (
    '\n  indented first\n\ttab\t\nEND = "</parameter>"\n<div a="1">&amp; \\n \\u00e9 é 日本語 😀</div>\n'
    '```py\nprint("<tool_call>")\n```\n<think>x</think>\n{"a": null}\ntrailing  \n'
)
JSON_TEXT = '{"a": [1, 2]}\n'
LONG = "".join(f'line {number}: x = "<b>{number**2}</b>" \\ ok\n' for number in range(120))
THOUGHT = "A call starts with `<tool_call>`.\n</think>\n\n"
DONE = Step((f"{THOUGHT}All done.",))

# One agent for each route.
BEHIND_LITELLM = ("opencode", "codex", "claude-code")
# `<think>` and its line break, which a template may write another way once the turn is history.
END_OF_PROMPT = 2

on_every_agent = pytest.mark.parametrize(
    ("name", "server"),
    [*((name, "agents_server") for name in AGENTS), *((name, "litellm") for name in BEHIND_LITELLM)],
    indirect=["server"],
)


@dataclass
class Outcome:
    exit_code: int
    turns: list
    files: dict
    requests: list


def turn(*calls, cut_before=None):
    return Step((THOUGHT + "\n".join(calls),), cut_before)


def drifting(*calls):
    """The model tries a malformed tag first, which the mask must stop."""
    (text,) = turn(*calls).texts
    return Step((text.replace("<parameter=", "<parameter ", 1), text))


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    (folder / "a.py").write_text(SOURCE)
    return folder


@pytest.fixture
def server(request):
    return request.getfixturevalue(getattr(request, "param", "agents_server"))


@pytest.fixture
def run(server, installed, work, tmp_path):
    """Runs an agent through a script, and checks that no request gets an error."""

    def run(agent, *steps):
        home, log = tmp_path / "home", tmp_path / "agent.log"
        home.mkdir()
        with prompter(server.url, steps) as score, log.open("w") as output:
            command, variables = agent.command(installed, score.url, home)
            basics = {"PATH": f"{installed}/node/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "SHELL": "/bin/bash"}
            environment = {**basics, **variables, "HOME": str(home), "PWD": str(work), "NO_COLOR": "1"}
            with running(command, environment, work, output) as process:
                exit_code = process.wait(600)
        print(log.read_text(errors="replace")[-4000:])
        assert score.errors == []
        files = {path.name: path.read_bytes().decode() for path in work.iterdir() if path.is_file()}
        return Outcome(exit_code, score.turns, files, score.requests)

    return run


@on_every_agent
def test_a_job_leaves_the_right_files_and_keeps_its_prefix(
    request, run, work, name, server, agents_server, rereading_rows
):
    agent = AGENTS[name]
    writes = agent.write(work / "tricky.txt", TRICKY), agent.write(work / "b.json", JSON_TEXT)
    steps = [
        turn(agent.read(work / "a.py", "fifty")),
        turn("Reading.\n", agent.read(work / "a.py", 50)),
        *([drifting(*writes)] if agent.takes_parallel_calls else map(drifting, writes)),
        drifting(agent.edit(work / "a.py", OLD, NEW)),
        turn(agent.shell("printf '%s\\n' 'a<b' > shell.txt")),
        turn(call("no_such_tool", path="x")),
        *map(turn, agent.extras()),
        turn(agent.write(work / "long.txt", LONG)),
        DONE,
    ]
    outcome = run(agent, *steps)
    assert outcome.files == {
        "a.py": SOURCE.replace(OLD, NEW),
        "tricky.txt": TRICKY,
        "b.json": JSON_TEXT,
        "shell.txt": "a<b\n",
        "long.txt": LONG,
    }
    assert (outcome.exit_code, len(outcome.turns)) == (0, len(steps))
    ours, thought = prompts_for(server, outcome.requests), THOUGHT.splitlines()[0]
    sends_reasoning = thought in str(json.loads(outcome.requests[-1][1]))
    label, stock = f"{name}, behind LiteLLM", "not run"
    if server is agents_server:
        prompts = prompts_for(request.getfixturevalue("stock_server"), outcome.requests)
        label, stock = name, share_read_again(prompts) if prompts else "refused"
    changes = tool_changes(outcome.requests)
    rereading_rows.append(Row(label, sends_reasoning, sum(changes), share_read_again(ours), stock))
    assert sum(changes) <= len(agent.extras())  # Only a tool search may bring a tool.
    lost = [count for count, changed in zip(tokens_read_again(ours), changes, strict=True) if not changed]
    assert max(lost) <= END_OF_PROMPT
    assert (thought in load_tokenizer("qwen").decode(ours[-1], skip_special_tokens=False)) == sends_reasoning


def cut_write(run, work, agent, cut_before):
    """Agents write only a file that they have read."""
    cut = turn(agent.write(work / "a.py", LONG), cut_before=cut_before)
    outcome = run(agent, turn(agent.read(work / "a.py", 50)), cut, DONE)
    assert outcome.files == {"a.py": SOURCE}
    assert any(f'"{reason}"' in outcome.turns[1] for reason in ("length", "max_tokens", "incomplete"))
    return outcome


@on_every_agent
def test_a_cut_write_touches_no_file_and_is_noticed(run, work, name):
    outcome = cut_write(run, work, AGENTS[name], "line 20")
    assert outcome.exit_code != 0 or len(outcome.turns) > 2


@pytest.mark.parametrize("tools", ["optional", "unchecked"])
@pytest.mark.parametrize(
    ("route", "cut_before"),
    [("chat", "<parameter=path>"), ("chat", "a.py"), ("chat", "line 20"), ("messages", "line 20")],
)
def test_langchain_runs_no_cut_call_of_a_lax_tool(run, work, route, tools, cut_before):
    cut_write(run, work, LangChain(route, tools), cut_before)


@on_every_agent
def test_a_steered_write_touches_no_file_and_the_model_is_told_why(run, work, name, server):
    """The model tries to leave out the last key, and the mask forces it."""
    agent = AGENTS[name]
    (forced,) = turn(agent.write(work / "a.py", "steered\n")).texts
    wanted = forced[: forced.rindex("<parameter=")] + "</function>\n</tool_call>"
    outcome = run(agent, turn(agent.read(work / "a.py", 50)), Step((wanted, forced)), DONE)
    assert outcome.files == {"a.py": SOURCE}
    assert (outcome.exit_code, len(outcome.turns)) == (0, 3)
    (prompt,) = prompts_for(server, outcome.requests[-1:])
    result = load_tokenizer("qwen").decode(prompt, skip_special_tokens=False).rpartition("<tool_response>")[2]
    assert f"{NOT_RUN} A name or a key did not fit the tools, which need the key" in result
