"""Each kind of tool as the one function that the model is shown, and which of them a `tool_choice` lets it call.

A RequestError is the client's 400.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from hermes_xml.grammar.schema.keywords import GRAMMAR_KEYWORD
from hermes_xml.protocol.routes import Json, RequestError, objects_in, reading_json

# These three are as vLLM has them, so a tool reads the same in the prompt whichever of us converts it.
INPUT_KEY = "input"
_INPUT_SCHEMA = {"type": "string", "description": "The freeform text payload for this tool."}
_NAMESPACE_SEPARATOR = "__"

_TOOL_SEARCH = "tool_search"
_SEARCH_SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


class Member(NamedTuple):
    """A tool of a Responses request, and the namespace that it stands in."""

    tool: Json
    namespace: str | None = None

    @property
    def own_name(self) -> str:
        return _TOOL_SEARCH if self.tool.get("type") == _TOOL_SEARCH else self.tool["name"]

    @property
    def name(self) -> str:
        """What the model calls it."""
        return flat_name(self.namespace, self.own_name)


def flat_name(namespace: str | None, name: str) -> str:
    return f"{namespace}{_NAMESPACE_SEPARATOR}{name}" if namespace else name


def is_run_by_client(tool: Json) -> bool:
    """Whether the client runs this Responses tool. The others, such as `web_search`, are a provider's own."""
    if tool.get("type") == _TOOL_SEARCH:
        return tool.get("execution") == "client"
    return tool.get("type") in (None, "function", "custom", "namespace")


def members(tools: Iterable[Json]) -> Iterator[Member]:
    """The tools of a Responses request that the model can call."""
    for tool in filter(is_run_by_client, tools):
        if tool.get("type") == "namespace":
            yield from (Member(inner, tool["name"]) for inner in tool["tools"] if is_run_by_client(inner))
        else:
            yield Member(tool)


def as_function(member: Member) -> Json:
    """A Responses function tool that stands for a member of any kind."""
    tool = member.tool
    if tool.get("type") == "custom":
        tool = custom_as_function(tool)
    elif tool.get("type") == _TOOL_SEARCH:
        tool = {"description": tool.get("description"), "parameters": tool.get("parameters") or _SEARCH_SCHEMA}
    return {**tool, "type": "function", "name": member.name}


def grammar_of(tool: Json) -> Json | None:
    """The syntax and definition of the grammar that a custom tool's text must fit."""
    form = tool.get("format")
    if not isinstance(form, dict) or form.get("type") != "grammar":
        return None
    return {"syntax": form["syntax"], "definition": form["definition"]}


def custom_as_function(tool: Json, enforced: bool = True) -> Json:
    """A custom tool takes one text. Its grammar is often all that tells the model what to write, so it is shown."""
    description, text = tool.get("description"), dict[str, object](_INPUT_SCHEMA)
    if grammar := grammar_of(tool):
        rule = f"The {INPUT_KEY} must fit this {grammar['syntax']} grammar:\n{grammar['definition']}"
        description = f"{description}\n\n{rule}" if description else rule
        if enforced:
            text[GRAMMAR_KEYWORD] = grammar
    schema = {"type": "object", "properties": {INPUT_KEY: text}, "required": [INPUT_KEY], "additionalProperties": False}
    return {"type": "function", "name": tool["name"], "description": description, "parameters": schema}


def stands_for_custom_tool(schema: Json) -> bool:
    text = schema.get("properties", {}).get(INPUT_KEY) if isinstance(schema.get("properties"), dict) else None
    return isinstance(text, dict) and _INPUT_SCHEMA.items() <= text.items()


def chat_tool(function: Json, schema_key: str = "parameters") -> Json:
    """A function in the chat shape, with the fields that vLLM hands to a template."""
    fields = {"name": function["name"], "description": function.get("description")}
    fields["parameters"] = function.get(schema_key)
    fields |= {key: function[key] for key in ("strict", "output_schema") if function.get(key) is not None}
    return {"type": "function", "function": fields}


def chat_call(call_id: Any, name: Any, arguments: Any) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def for_prompt(tool: Json) -> Json:
    """A chat tool without what is meant for the server, such as `strict`. A template prints all that it is given."""
    function = tool.get("function")
    if not isinstance(function, dict) or "name" not in function:
        return tool
    shown = {"name": function["name"], "description": function.get("description")}
    shown["parameters"] = _without_grammar(function.get("parameters"))
    if function.get("output_schema"):
        shown["output_schema"] = function["output_schema"]
    return {"type": "function", "function": shown}


def _without_grammar(schema: Any) -> Any:
    """That keyword is for the mask alone."""
    try:
        text = dict(schema["properties"][INPUT_KEY])
        del text[GRAMMAR_KEYWORD]
    except (KeyError, TypeError, ValueError):
        return schema
    return {**schema, "properties": {**schema["properties"], INPUT_KEY: text}}


def merged(tools: list[Json]) -> list[Json]:
    """One entry for each tool, where it was first given and as it was last given. A namespace gains members."""
    by_key: dict[object, Json] = {}
    inner: dict[object, list[Json]] = {}
    for position, tool in enumerate(tools):
        key = (tool.get("type"), tool["name"]) if "name" in tool else position
        by_key[key] = tool
        if tool.get("type") == "namespace":
            inner.setdefault(key, []).extend(tool["tools"])
    return [{**tool, "tools": merged(inner[key])} if key in inner else tool for key, tool in by_key.items()]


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
