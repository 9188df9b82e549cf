"""Keep credentials out of a capture. Headers never reach it, but some clients and gateways put keys in the body."""

import re
from collections.abc import Collection, Iterator

from hermes_xml.protocol.routes import Json, objects_in

_SECRET_FIELD = re.compile(r"(api.?key|authorization|(auth|authorization|access)_token|headers|cache_salt)$", re.I)
_ADDRESS_FIELDS = ("server_url", "url", "api_base", "base_url")
# An address's user and password, and its query.
_SECRET_OF_ADDRESS = re.compile(r"(?<=://)[^/?#]*@|\?.*", re.S)
# The conversation and the schemas. They may use the same names, and a replay needs them as they are.
_KEPT_WHOLE = {
    *("messages", "input", "system", "instructions"),
    *("parameters", "input_schema", "schema", "structured_outputs"),
}
# A shorter string is no key, and replacing it would garble a message.
_SHORTEST_SECRET = 6


def remove_secrets(request: Json) -> list[str]:
    """Remove them from the request, and return their texts."""
    tools_in_input = [item.get("tools") for item in objects_in(request.get("input"))]
    removed: list[object] = []
    for holder in _values([request, *tools_in_input], skipping=_KEPT_WHOLE):
        if not isinstance(holder, dict):
            continue
        for field, value in list(holder.items()):
            if _SECRET_FIELD.search(field):
                removed.append(holder.pop(field))
            elif field in _ADDRESS_FIELDS and isinstance(value, str):
                removed += _SECRET_OF_ADDRESS.findall(value)
                holder[field] = _SECRET_OF_ADDRESS.sub("", value)
    return [text for text in _values(removed) if isinstance(text, str) and len(text) >= _SHORTEST_SECRET]


def _values(root: object, skipping: Collection[str] = ()) -> Iterator[object]:
    """Each value at any depth. One is yielded before its members are read, so the caller may remove some."""
    pending = [root]
    while pending:
        value = pending.pop()
        yield value
        if isinstance(value, dict):
            pending += [member for field, member in value.items() if field not in skipping]
        elif isinstance(value, list):
            pending += value
