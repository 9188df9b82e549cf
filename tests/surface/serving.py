"""What an operator sets and a client sees, observed through vLLM."""

import json
import os
from unittest.mock import patch
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.scripted import MODEL, script
from hermes_xml.grammar import render_call
from tests.surface.facts import key_facts

_LEVELS = ("off", "form", "types", "schema")
_SWITCH = ("1", "true", "0", "false")
_VARIABLES = {
    "HERMES_XML_CONSTRAIN": _LEVELS,
    "HERMES_XML_WHOLE_CALLS": _SWITCH,
    "HERMES_XML_MAX_CALLS": ("1", "1000"),
    "HERMES_XML_LOG_VALUES": _SWITCH,
    "HERMES_XML_NEEDS_ANSWER": _SWITCH,
    "HERMES_XML_REPORT_OVERRIDES": _SWITCH,
    "HERMES_XML_COST_LIMIT": _SWITCH,
}
_DAYS = {"type": "object", "properties": {"days": {"type": "integer", "maximum": 14}}, "required": ["days"]}
_TOOL = {"name": "forecast", "parameters": _DAYS}
_UNENFORCEABLE = {"name": "surface", "parameters": {"properties": {"a": {"type": "string", "pattern": r"^(a)\1$"}}}}


def variables():
    """A variable is read if nonsense in it stops the start."""
    from hermes_xml.server import cpu

    facts = {}
    for name, values in _VARIABLES.items():
        facts[f"{name} takes"] = [value for value in values if _starts_with({name: value})]
        facts[f"{name} is read"] = not _starts_with({name: "nonsense"})
    for value in ("", "1"):
        with patch.dict(os.environ, HERMES_XML_CPU=value):
            facts[f"HERMES_XML_CPU={value} selects the platform"] = cpu.platform() is not None
    return facts


def options(server):
    """What each value of each option does, and what happens with none."""
    attempts = [_call("three"), _call(99), _call(9)]
    facts = {"default: arguments": _arguments(_chat(server, attempts)), "default: whole": _arrives_whole(server, {})}
    for level in _LEVELS:
        reply = _chat(server, attempts, vllm_xargs={"hermes_xml_constrain": level})
        facts[f"hermes_xml_constrain={level}: arguments"] = _arguments(reply)
    for value in (*_SWITCH, 1, 0):
        facts[f"hermes_xml_whole_calls={value!r}: whole"] = _arrives_whole(server, {"hermes_xml_whole_calls": value})
    for value in _SWITCH:
        reply = _chat(
            server, attempts, vllm_xargs={"hermes_xml_constrain": "types", "hermes_xml_report_overrides": value}
        )
        facts[f"hermes_xml_report_overrides={value}: reported"] = "steered_value" in reply
        reply = _chat(server, ["", "Six."], vllm_xargs={"hermes_xml_needs_answer": value})
        facts[f"hermes_xml_needs_answer={value}: answered"] = "Six." in reply
        reply = _chat(server, attempts, vllm_xargs={"hermes_xml_drafts": value})
        facts[f"hermes_xml_drafts={value}: arguments"] = _arguments(reply)
    many = _chat(server, ["\n".join(_call(number) for number in range(70))])
    names = [call["function"]["name"] for call in json.loads(many)["choices"][0]["message"]["tool_calls"]]
    facts["default: most calls"] = names.count("forecast")
    strict = _chat(server, attempts, tools=[{"type": "function", "function": {**_TOOL, "strict": True}}])
    facts["default: a strict misfit's name"] = _function(strict)["name"]
    return facts


def problems_field(server):
    whole = json.loads(_chat(server, [_call(99)]))["choices"][0]["message"]
    *_, last = _events(_chat(server, [_call(99)], stream=True))
    body = {"input": _prompt([_call(99)]), "tools": [{"type": "function", "strict": False, **_TOOL}]}
    response = json.loads(_post(server, "/v1/responses", body))
    holders = {"chat": whole, "chat stream": last["choices"][0]["delta"], "responses": response}
    facts = {}
    for label, holder in holders.items():
        facts |= key_facts(label, {"hermes_xml_problems": holder["hermes_xml_problems"]})
    return facts


def metrics(server):
    tools = [{"type": "function", "function": _UNENFORCEABLE}]
    _chat(server, ["No."], tools=tools, vllm_xargs={"hermes_xml_constrain": "schema"})
    with urlopen(f"{server.url}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    facts = {}
    for family in families:
        if family.name.startswith("hermes_xml") and not family.name.endswith("_created"):
            facts[family.name] = family.type
            facts[f"{family.name} labels"] = " ".join(sorted({key for each in family.samples for key in each.labels}))
            values = {value for each in family.samples for key, value in each.labels.items() if key != "le"}
            facts[f"{family.name} values"] = sorted(values)
    return facts


def _starts_with(environment):
    from vllm.parser import ParserManager
    from vllm.plugins import load_general_plugins

    load_general_plugins()
    with patch.dict(os.environ, environment):
        try:
            return ParserManager.get_parser("hermes_xml", "hermes_xml", True) is not None
        except ValueError:
            return False


def _call(days):
    return render_call("forecast", {"days": days})


def _prompt(attempts):
    return script(*(f"</think>\n\n{attempt}" for attempt in attempts))


def _chat(server, attempts, **settings):
    messages = [{"role": "user", "content": _prompt(attempts)}]
    body = {"messages": messages, "tools": [{"type": "function", "function": _TOOL}], **settings}
    return _post(server, "/v1/chat/completions", body)


def _post(server, route, body):
    data = json.dumps({"model": MODEL, **body}).encode()
    try:
        with urlopen(Request(server.url + route, data, {"Content-Type": "application/json"})) as reply:
            return reply.read().decode()
    except HTTPError as error:
        raise AssertionError(f"{route} answered {error.code}: {error.read().decode()}") from error


def _events(stream):
    return [json.loads(line.removeprefix("data:")) for line in stream.splitlines() if line.startswith("data: {")]


def _function(reply):
    return json.loads(reply)["choices"][0]["message"]["tool_calls"][0]["function"]


def _arguments(reply):
    return _function(reply)["arguments"]


def _arrives_whole(server, xargs):
    tools = [
        {"type": "function", "function": {"name": "note", "parameters": {"properties": {"text": {"type": "string"}}}}}
    ]
    stream = _chat(server, [render_call("note", {"text": "word " * 30})], tools=tools, stream=True, vllm_xargs=xargs)
    deltas = [event["choices"][0]["delta"] for event in _events(stream)]
    pieces = [call["function"].get("arguments") for delta in deltas for call in delta.get("tool_calls") or []]
    return len(list(filter(None, pieces))) == 1
