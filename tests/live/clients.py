"""One question put through each API, with the real clients and their own stream accumulators."""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from urllib.request import urlopen

import anthropic
import openai
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.scripted import MODEL, script
from tests.samples import TOOLS

ROUTES = ("chat", "responses", "messages")


@dataclass
class Answer:
    content: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    """(name, arguments), with None for arguments that are not JSON."""
    cut: bool = False
    finish: str = ""
    problems: list = field(default_factory=list)
    raw: object = None
    items: list = field(default_factory=list)
    """Those of a response, as its stream gave them."""
    ending: object = None
    """What holds the problems of /v1/messages: the message, or its stream's `message_delta`."""


@cache
def openai_client(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0, timeout=120)


@cache
def anthropic_client(url):
    return anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0, timeout=120)


def user(*texts):
    return {"role": "user", "content": script(*texts)}


def ask(server, texts, route="chat", stream=False, *, history=(), tools=TOOLS, choice=None, limit=3000, **body):
    """`choice` is auto, required, none or a tool's name. `body` goes into the request as it is."""
    send = {"chat": _chat, "responses": _responses, "messages": _messages}[route]
    return send(server.url, [*history, user(*texts)], stream, tools, choice, limit, body)


def metrics(server):
    with urlopen(f"{server.url}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    samples = [sample for family in families for sample in family.samples if sample.name.startswith("hermes_xml")]
    return Counter(
        {(sample.name.removeprefix("hermes_xml_"), *sample.labels.values()): sample.value for sample in samples}
    )


def lines_with(server, text):
    return [line for line in server.log_path.read_text().splitlines() if text in line]


def _call(name, arguments):
    try:
        return name, json.loads(arguments)
    except ValueError:
        return name, None


def _codes(holder):
    return [problem["code"] for problem in getattr(holder, "hermes_xml_problems", [])]


def _chat(url, messages, stream, tools, choice, limit, body):
    request = {"model": MODEL, "messages": messages, "max_tokens": limit, "extra_body": body}
    request["extra_headers"] = body.pop("headers", None)
    if tools:
        request["tools"] = tools
    if choice:
        named = {"type": "function", "function": {"name": choice}}
        request["tool_choice"] = choice if choice in ("auto", "required", "none") else named
    completions = openai_client(url).chat.completions
    if stream:
        with completions.stream(**request) as events:
            reply = events.until_done().current_completion_snapshot
    else:
        reply = completions.create(**request)
    answers = [
        Answer(
            content=each.message.content or "",
            reasoning=getattr(each.message, "reasoning", None) or "",
            calls=[_call(call.function.name, call.function.arguments) for call in each.message.tool_calls or []],
            cut=each.finish_reason == "length",
            finish=each.finish_reason,
            problems=_codes(each.message),
            raw=reply,
        )
        for each in reply.choices
    ]
    return answers if "n" in body else answers[0]


def _responses(url, messages, stream, tools, choice, limit, body):
    request = {"model": MODEL, "input": messages, "max_output_tokens": limit, "extra_body": body}
    if tools:
        request["tools"] = [{"type": "function", **tool["function"]} if "function" in tool else tool for tool in tools]
    if choice:
        named = {"type": "function", "name": choice}
        request["tool_choice"] = choice if choice in ("auto", "required", "none") else named
    responses = openai_client(url).responses
    if stream:
        with responses.stream(**request) as events:
            seen = list(events)
        reply, items = seen[-1].response, [event.item for event in seen if event.type == "response.output_item.done"]
        _check_deltas(seen, items)
    else:
        reply = responses.create(**request)
        items = reply.output

    def text(kind):
        return "".join(part.text for item in items if item.type == kind for part in item.content)

    calls = [_call(item.name, item.arguments) for item in items if item.type == "function_call"]
    final_calls = [_call(item.name, item.arguments) for item in reply.output if item.type == "function_call"]
    assert [call for call in calls if call[1] is not None] == [call for call in final_calls if call[1] is not None]
    cut = reply.status == "incomplete"
    return Answer(text("message"), text("reasoning"), calls, cut, reply.status, _codes(reply), reply, items)


def _check_deltas(events, items):
    for index, item in enumerate(items):
        deltas = [event.delta for event in events if event.type.endswith(".delta") and event.output_index == index]
        whole = item.arguments if item.type == "function_call" else "".join(part.text for part in item.content)
        assert "".join(deltas) == whole


def _messages(url, messages, stream, tools, choice, limit, body):
    request = {"model": MODEL, "messages": messages, "max_tokens": limit, "extra_body": body}
    if tools:
        request["tools"] = [{"name": t["function"]["name"], "input_schema": t["function"]["parameters"]} for t in tools]
    if choice:
        kinds = {"auto": "auto", "required": "any", "none": "none"}
        request["tool_choice"] = {"type": kinds[choice]} if choice in kinds else {"type": "tool", "name": choice}
    if stream:
        with anthropic_client(url).messages.stream(**request) as events:
            seen = list(events)
            pieces = [e for e in seen if e.type == "content_block_delta" and e.delta.type == "input_json_delta"]
            reply, ending = events.get_final_message(), next(e for e in seen if e.type == "message_delta")
    else:
        reply = ending = anthropic_client(url).messages.create(**request)
    calls = []
    for index, block in enumerate(reply.content):
        if block.type == "tool_use":
            # The accumulator closes a cut call's brackets by itself, so read what was sent.
            sent = (
                "".join(e.delta.partial_json for e in pieces if e.index == index) if stream else json.dumps(block.input)
            )
            calls.append(_call(block.name, sent))
            assert calls[-1][1] in (None, block.input)
    return Answer(
        content="".join(block.text for block in reply.content if block.type == "text"),
        reasoning="".join(block.thinking for block in reply.content if block.type == "thinking"),
        calls=calls,
        cut=reply.stop_reason == "max_tokens",
        finish=reply.stop_reason,
        problems=_codes(ending),
        raw=reply,
        ending=ending,
    )
