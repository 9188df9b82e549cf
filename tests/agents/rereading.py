"""How much of an agent's conversation the engine must read again, found by sending its requests once more.

They go as the agent wrote them: the script that the prompter adds would itself change each prompt's end.
"""

from itertools import pairwise, takewhile
from operator import eq
from typing import NamedTuple

import httpx

from tests.live.prompts import end_of_log, prompts_since


class Row(NamedTuple):
    agent: str
    sends_reasoning: bool
    ours: float
    stock: float | None


def prompts_for(server, requests):
    """None if the server refuses any."""
    offset = end_of_log(server)
    with httpx.Client(timeout=600, trust_env=False, headers={"content-type": "application/json"}) as client:
        if any(client.post(server.url + route, content=body).status_code != 200 for route, body in requests):
            return None
    prompts = prompts_since(server, offset)
    assert len(prompts) == len(requests)
    return prompts


def share_read_again(prompts):
    """Of each prompt's tokens, those that the next one does not begin with."""
    lost = sum(len(before) - _shared(before, after) for before, after in pairwise(prompts))
    return lost / sum(map(len, prompts[:-1]))


def _shared(before, after):
    return len(list(takewhile(bool, map(eq, before, after))))


def report(rows):
    yield "| Agent | Sends its reasoning back | Read again | On stock vLLM |"
    yield "|---|---|---|---|"
    for agent, sends_reasoning, ours, stock in rows:
        beside = "refused" if stock is None else f"{stock:.2%}"
        yield f"| {agent} | {'yes' if sends_reasoning else 'no'} | {ours:.2%} | {beside} |"
