"""What a request lets the model call: its tools, read with its `tool_choice`. A RequestError is the client's 400."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from hermes_xml.protocol.routes import Json, RequestError, objects_in, reading_json
from hermes_xml.protocol.tools import Member, as_function, chat_tool, flat_name, members


class ToolChoice(NamedTuple):
    tools: list[Json]
    """In the chat shape, under the names that the model is shown. Empty when nothing is a call."""
    required: bool = False
    named: str | None = None
    excludes_tools: bool = False
    """The client has other tools too, and would run a call to one of them."""


def read_tool_choice(tools: Sequence[Json], choice: Any) -> ToolChoice:
    """`tools` are in the flat shape of the Responses API. `choice` is in that API's shape, or in chat's."""
    if choice == "none" or not tools:
        return ToolChoice([])
    with reading_json():
        declared = list(members(tools))
        if choice in (None, "auto", "required"):
            return ToolChoice(_chat_tools(declared), required=choice == "required")
        if not isinstance(choice, dict):
            raise RequestError(f"tool_choice must be auto, required, none or an object, not {choice!r:.80}")
        if choice["type"] == "allowed_tools":
            allowed = Names(declared).allowed(choice["tools"])
            chosen = [member for member in declared if member.name in allowed]
            return ToolChoice(_chat_tools(chosen), choice["mode"] == "required", excludes_tools=chosen != declared)
        if choice["type"] not in ("function", "custom"):
            raise RequestError(f"a tool_choice of type {choice['type']!r:.80} names no function tool")
        return ToolChoice(_chat_tools(declared), named=Names(declared).chosen(choice.get("function", choice)))


def _chat_tools(chosen: Sequence[Member]) -> list[Json]:
    return [chat_tool(as_function(member)) for member in chosen]


class Names:
    """Finds the declared tools that an entry of `tool_choice` stands for, and gives their flat names."""

    def __init__(self, declared: Sequence[Member]) -> None:
        self._flat = {member.name for member in declared}
        self._by_own_name: defaultdict[str, set[str]] = defaultdict(set)
        self._by_namespace: defaultdict[str | None, set[str]] = defaultdict(set)
        for member in declared:
            self._by_own_name[member.own_name].add(member.name)
            self._by_namespace[member.namespace].add(member.name)

    def chosen(self, entry: Json) -> str:
        names = self._matching(entry)
        if len(names) > 1:
            raise RequestError(f"tool_choice could mean any of {sorted(names)!r:.200}: give its namespace")
        return next(iter(names), flat_name(entry.get("namespace"), entry["name"]))

    def allowed(self, entries: Sequence[Json]) -> set[str]:
        return set().union(*map(self._matching, entries))

    def _matching(self, entry: Json) -> set[str]:
        if entry.get("type") == "namespace":
            listed = {flat_name(entry["name"], tool["name"]) for tool in objects_in(entry.get("tools"))}
            return listed & self._flat if listed else self._by_namespace[entry["name"]]
        # An entry for a tool that has no name, such as `tool_search`, gives only its type.
        name = flat_name(entry.get("namespace"), entry.get("name") or entry["type"])
        return {name} if name in self._flat else self._by_own_name[name]
