"""Keep credentials out of a capture. Headers never reach it, but some clients and gateways put keys in the body."""

from collections.abc import Iterator

from hermes_xml.server.intake.routes import Json, objects_in

_SECRET_FIELDS = {
    "api_key",
    "api-key",
    "apikey",
    "x-api-key",
    "authorization",
    "authorization_token",
    "headers",
    "extra_headers",
    "cache_salt",
}
# A shorter string is no key, and replacing it would garble a message.
_SHORTEST_SECRET = 6


def remove_secrets(request: Json) -> list[str]:
    """Remove them from the request, and return their texts. A schema or a call's arguments may use the same names."""
    removed: list[object] = []
    for holder in list(_holders(request)):
        for field in [field for field in holder if field.lower() in _SECRET_FIELDS]:
            value = holder.pop(field)
            removed += value.values() if isinstance(value, dict) else [value]
    return [text for text in removed if isinstance(text, str) and len(text) >= _SHORTEST_SECRET]


def _holders(request: Json) -> Iterator[Json]:
    """The request, its metadata, and the entries that can describe a remote MCP server."""
    yield request
    yield from objects_in([request.get("metadata")])
    yield from objects_in(request.get("mcp_servers"))
    for owner in (request, *objects_in(request.get("input"))):
        yield from objects_in(owner.get("tools"))
