"""What a server has, found from outside."""

import json
import re
from typing import NamedTuple

from hermes_xml.cli.chat_shapes import chat_tool
from hermes_xml.cli.client.apis import MALFORMED
from hermes_xml.cli.client.server import Server

_DRAFT_COUNTER = re.compile(r"^vllm:spec_decode_num_(\w+)_total\{.*\} (\S+)$", re.MULTILINE)


class DraftCounts(NamedTuple):
    """vLLM's counters of speculation, which count for all of its clients."""

    passes: float = 0
    drafted: float = 0
    accepted: float = 0

    def since(self, before: "DraftCounts") -> "DraftCounts":
        return DraftCounts(*(now - then for now, then in zip(self, before, strict=True)))


def has_plugin(server: Server, model: str) -> bool:
    """Only our parser refuses a level that does not exist."""
    body = {
        "model": model,
        "messages": [{"role": "user", "content": "Hello."}],
        "tools": [chat_tool({"name": "wave"}, None)],
        "max_tokens": 1,
        "vllm_xargs": {"hermes_xml_constrain": "probe"},
    }
    reply = server.chat(body)
    return reply.status == 400 and "hermes_xml_constrain" in reply.error.lower() and "schema" in reply.error


def has_tool_drafts(server: Server) -> bool:
    return "hermes_xml_drafted_requests_total" in (server.page("/metrics") or "")


def draft_counts(server: Server) -> DraftCounts:
    samples = _DRAFT_COUNTER.findall(server.page("/metrics") or "")

    def total(counter: str) -> float:
        return sum(float(value) for name, value in samples if name == counter)

    return DraftCounts(total("drafts"), total("draft_tokens"), total("accepted_tokens"))


def vllm_version(server: Server) -> str:
    try:
        return str(json.loads(server.page("/version") or "")["version"])
    except MALFORMED:
        return "unknown"
