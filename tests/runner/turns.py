"""Requests that the real runner's two models can answer."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai

from benchmarks.real_runner import MODEL
from hermes_xml.cli.samples import DRIFT_PROMPTS, OVERRIDE_PROMPT, TOOLS, conversation
from tests.samples import tool

PROMPTS = [*DRIFT_PROMPTS[:2], OVERRIDE_PROMPT, *DRIFT_PROMPTS[2:]]
# The tiny model spends a step on each byte, so the names are short.
PICK = tool("pick", {"n": {"type": "string", "enum": ["ant", "bee", "cow", "dog", "eel"]}}, ["n"])


def demo_turn(prompt, **xargs):
    """For SmolLM2, which copies the format from the demo's examples."""
    return _turn(conversation(prompt), TOOLS, xargs)


def forced_turn(prompt, tools=(PICK,), **xargs):
    """For the tiny model, which makes a call only because the mask leaves it no other way."""
    messages = [{"role": "user", "content": prompt}]
    xargs = {"hermes_xml_constrain": "types"} | xargs  # It cannot spell a name or a value by itself.
    return {**_turn(messages, list(tools), xargs), "tool_choice": "required", "parallel_tool_calls": False}


def _turn(messages, tools, xargs):
    extras = {"chat_template_kwargs": {"enable_thinking": False}, "return_token_ids": True, "vllm_xargs": xargs}
    return {"messages": messages, "tools": tools, "temperature": 0, "max_tokens": 80, "extra_body": extras}


def client_of(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0, timeout=1200)


def send(server, turn, **changes):
    return client_of(server).chat.completions.create(model=MODEL, **{**turn, **changes})


def send_at_once(server, turns):
    with ThreadPoolExecutor(len(turns)) as pool:
        return list(pool.map(lambda turn: send(server, turn), turns))


def calls_of(reply):
    calls = reply.choices[0].message.tool_calls or []
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def tokens_of(reply):
    return reply.choices[0].token_ids
