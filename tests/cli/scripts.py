"""Requests and proxies that decide what the scripted model says to `probe`."""

from benchmarks.scripted import script
from tests.cli.samples import user

UNMASKED = {"vllm_xargs": {"hermes_xml_constrain": "off"}}
TYPES = {"vllm_xargs": {"hermes_xml_constrain": "types"}}


def says(*attempts):
    return script(*(f"</think>\n\n{text}" for text in attempts))


def with_reply(body, text):
    *earlier, last = body["messages"]
    return {**body, "messages": [*earlier, user(last["content"] + says(text))]}


def cut_streams(body, data):
    return data[: data.rfind(b"\n\n", 0, len(data) // 2) + 2] if body.get("stream") else data


def ask_for_json(path, data):
    """What a server's /detokenize gives if its template asks for JSON."""
    return data.replace(b"<function=NAME>", rb"{\"name\": NAME, \"arguments\": ARGUMENTS}")
