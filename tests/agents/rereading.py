"""How much of an agent's conversation the engine must read again, found by sending its requests once more.

They go as the agent wrote them: the script that the prompter adds would itself change each prompt's end.
"""

import json
from itertools import pairwise, takewhile
from operator import eq
from typing import NamedTuple

import httpx

from tests.agents.agents import API_KEY
from tests.live.prompts import end_of_log, prompts_since

HEADERS = {"content-type": "application/json", "authorization": f"Bearer {API_KEY}"}


class Row(NamedTuple):
    agent: str
    sends_reasoning: bool
    tool_changes: int
    ours: float
    stock: float | str
    """A share, or why there is none."""


def prompts_for(server, requests):
    """None if the server refuses any."""
    offset = end_of_log(server)
    with httpx.Client(timeout=600, trust_env=False, headers=HEADERS) as client:
        if any(client.post(server.url + route, content=body).status_code != 200 for route, body in requests):
            return None
    prompts = prompts_since(server, offset)
    assert len(prompts) == len(requests)
    return prompts


def tool_changes(requests):
    """Whether each request's tools differ from the next one's. They open the prompt, so the rest is then read again."""
    return [before != after for before, after in pairwise(json.loads(body).get("tools") for _, body in requests)]


def tokens_read_again(prompts):
    """Of each prompt's tokens, those that the next one does not begin with."""
    return [len(before) - _shared(before, after) for before, after in pairwise(prompts)]


def share_read_again(prompts):
    return sum(tokens_read_again(prompts)) / sum(map(len, prompts[:-1]))


def _shared(before, after):
    return len(list(takewhile(bool, map(eq, before, after))))


def report(rows):
    yield "| Agent | Sends its reasoning back | Changes of its tools | Read again | On stock vLLM |"
    yield "|---|---|---|---|---|"
    for agent, sends_reasoning, changes, ours, stock in rows:
        beside = stock if isinstance(stock, str) else f"{stock:.2%}"
        yield f"| {agent} | {'yes' if sends_reasoning else 'no'} | {changes} | {ours:.2%} | {beside} |"
