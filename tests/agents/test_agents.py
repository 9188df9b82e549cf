"""Real agents, each in an empty home, on real vLLM with the scripted model."""

import json

from benchmarks.scripted import load_tokenizer
from tests.agents.agents import AGENTS, on_every_agent
from tests.agents.job import DONE, LONG, SOURCE, THOUGHT, turn
from tests.agents.prompter import Step
from tests.agents.rereading import Row, prompts_for, share_read_again, tokens_read_again, tool_changes
from tests.samples import call

OLD, NEW = "    return 1\n", '    if a < b and c > d:\n        return "</function>"\n    return None\n'
TRICKY = (
    '\n  indented first\n\ttab\t\nEND = "</parameter>"\n<div a="1">&amp; \\n \\u00e9 é 日本語 😀</div>\n'
    '```py\nprint("<tool_call>")\n```\n<think>x</think>\n{"a": null}\ntrailing  \n'
)
JSON_TEXT = '{"a": [1, 2]}\n'
# `<think>` and its line break, which a template may write another way once the turn is history.
END_OF_PROMPT = 2


def drifting(*calls):
    """The model tries a malformed tag first, which the mask must stop."""
    (text,) = turn(*calls).texts
    return Step((text.replace("<parameter=", "<parameter ", 1), text))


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
        *([turn(call("no_such_tool", path="x"))] if agent.survives_unknown_tool else []),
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
