"""What a server has, found from outside."""

import json
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from hermes_xml.cli.client.completion import MALFORMED
from hermes_xml.cli.client.server import Server
from hermes_xml.cli.json_types import chat_tool
from hermes_xml.protocol.routes import LEVEL_HEADER


class DraftCounts(NamedTuple):
    """vLLM's counters of speculation, which count for all of its clients."""

    passes: float = 0
    drafted: float = 0
    accepted: float = 0

    def since(self, before: "DraftCounts") -> "DraftCounts":
        return DraftCounts(*(now - then for now, then in zip(self, before, strict=True)))


def has_plugin(server: Server, model: str) -> bool:
    """Only our parser refuses a level that does not exist. That shows even through a proxy that drops headers."""
    body = {
        "model": model,
        "messages": [{"role": "user", "content": "Hello."}],
        "tools": [chat_tool({"name": "wave"}, None)],
        "max_tokens": 1,
        "vllm_xargs": {"hermes_xml_constrain": "probe"},
    }
    reply = server.chat(body)
    return reply.status == 400 and "hermes_xml_constrain" in reply.error.lower() and "schema" in reply.error


def plugin_level(server: Server, model: str) -> str | None:
    """None if the parser is not ours, and `unknown` if the header that names the level does not arrive."""
    return (server.header("/v1/models", LEVEL_HEADER) or "unknown") if has_plugin(server, model) else None


def has_tool_drafts(server: Server) -> bool:
    return "hermes_xml_drafted_requests" in _counters(server)


def draft_counts(server: Server) -> DraftCounts:
    counters = _counters(server)
    names = ("drafts", "draft_tokens", "accepted_tokens")
    return DraftCounts(*(counters.get(f"vllm:spec_decode_num_{name}", 0) for name in names))


def vllm_version(server: Server) -> str:
    try:
        return str(json.loads(server.page("/version") or "")["version"])
    except MALFORMED:
        return "unknown"


def _counters(server: Server) -> dict[str, float]:
    """Each counter's sum over its labels, by its name less `_total`."""
    try:
        return {
            family.name: sum(sample.value for sample in family.samples if sample.name.endswith("_total"))
            for family in text_string_to_metric_families(server.page("/metrics") or "")
        }
    except MALFORMED:  # A proxy may answer with a page of its own.
        return {}
