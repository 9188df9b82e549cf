"""The changes that a replay makes to a request, each in the shape of the request's own route."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from hermes_xml.cli.client.apis import MESSAGES, Api
from hermes_xml.cli.json_types import Json
from hermes_xml.protocol.routes import INSTRUCTION_ROLES, objects_in
from hermes_xml.protocol.tools import flat_name

# Codex declares tools in an item of the input.
_TOOLS_ITEM = "additional_tools"


@dataclass(frozen=True)
class Replayable:
    """A request body and its route. Each change gives a new one."""

    api: Api
    body: Json

    @property
    def ceiling(self) -> int | None:
        return self.api.ceiling_of(self.body)

    @property
    def tool_names(self) -> list[str]:
        lists = [self.body, *filter(_declares_tools, self._entries)]
        return [name for holder in lists for name in _names(holder.get("tools"))]

    def salted(self) -> "Replayable":
        return self._with(cache_salt=secrets.token_urlsafe(32))

    def streamed(self, stream: bool) -> "Replayable":
        return self._without("stream_options")._with(stream=stream)

    def with_ceiling(self, tokens: int) -> "Replayable":
        return self._without(*self.api.ceiling_keys)._with(**{self.api.ceiling_keys[-1]: tokens})

    def one_token(self) -> "Replayable":
        """Enough to see whether the server takes the request. A thinking budget must be below the ceiling."""
        return self._without("min_tokens", "thinking").streamed(False).with_ceiling(1)

    def without_history(self) -> "Replayable | None":
        """The leading instructions and the last thing that the user said. None if that is all there is."""
        entries = self._entries
        first_turn = next((index for index, entry in enumerate(entries) if not _is_instruction(entry)), len(entries))
        later = entries[first_turn:]
        questions = list(filter(None, map(_question, later)))
        if not questions or all(_is_instruction(entry) or _question(entry) == entry for entry in later):
            return None
        kept = [*entries[:first_turn], *filter(_declares_tools, later), questions[-1]]
        return self._with(**{self.api.conversation_key: kept})

    def with_tools(self, names: Collection[str]) -> "Replayable":
        """Only these tools. A `tool_choice` that lists tools then requires any of them, or leaves the choice free."""
        changed = self._without("tools")
        if tools := _kept(self.body.get("tools"), names):
            changed = changed._with(tools=tools)
        if any(map(_declares_tools, self._entries)):
            entries = [_kept_in_item(entry, names) for entry in self._entries]
            changed = changed._with(**{self.api.conversation_key: list(filter(None, entries))})
        if not names:
            return changed._without("tool_choice")
        choice = self.body.get("tool_choice")
        return changed._with(tool_choice=self._unnamed(choice)) if isinstance(choice, dict) else changed

    def _unnamed(self, choice: Json) -> Any:
        if self.api is MESSAGES:
            return {"type": "any"} if "name" in choice else choice
        return choice.get("mode", "required")

    @property
    def _entries(self) -> list[Json]:
        return objects_in(self.body.get(self.api.conversation_key))

    def _with(self, **fields: Any) -> "Replayable":
        return replace(self, body={**self.body, **fields})

    def _without(self, *keys: str) -> "Replayable":
        return replace(self, body={key: value for key, value in self.body.items() if key not in keys})


def _declares_tools(entry: Json) -> bool:
    return entry.get("type") == _TOOLS_ITEM


def _is_instruction(entry: Json) -> bool:
    return entry.get("role") in INSTRUCTION_ROLES or _declares_tools(entry)


def _question(entry: Json) -> Json | None:
    """What the user said in an entry. On /v1/messages, tools' results come in the user's turns too."""
    if entry.get("role") != "user":
        return None
    if not isinstance(entry.get("content"), list):
        return entry
    blocks = [block for block in objects_in(entry["content"]) if block.get("type") != "tool_result"]
    return {**entry, "content": blocks} if blocks else None


def _name(tool: Json, namespace: str | None) -> str:
    """A provider's tool may have only a type."""
    function = tool["function"] if isinstance(tool.get("function"), dict) else tool
    return flat_name(namespace, str(function.get("name") or tool.get("type")))


def _names(tools: object, namespace: str | None = None) -> list[str]:
    names = []
    for tool in objects_in(tools):
        if tool.get("type") == "namespace":
            names += _names(tool.get("tools"), tool.get("name"))
        else:
            names.append(_name(tool, namespace))
    return names


def _kept(tools: object, names: Collection[str], namespace: str | None = None) -> list[Json]:
    kept = []
    for tool in objects_in(tools):
        if tool.get("type") == "namespace":
            if members := _kept(tool.get("tools"), names, tool.get("name")):
                kept.append({**tool, "tools": members})
        elif _name(tool, namespace) in names:
            kept.append(tool)
    return kept


def _kept_in_item(entry: Json, names: Collection[str]) -> Json | None:
    if not _declares_tools(entry):
        return entry
    tools = _kept(entry.get("tools"), names)
    return {**entry, "tools": tools} if tools else None
