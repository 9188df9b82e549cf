"""Rewrites of a body's tools, and of the items that belong to them."""

import re
from collections.abc import Callable
from typing import NamedTuple

from hermes_xml.grammar.schema.toolset import schema_object
from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.rewrites.walk import json_text, map_entries, map_parts
from hermes_xml.protocol.routes import MESSAGES, RESPONSES, Json, RequestError, objects_in, without
from hermes_xml.protocol.tools import (
    INPUT_KEY,
    Member,
    Names,
    custom_as_function,
    grammar_of,
    is_run_by_client,
    members,
    merged,
)

_RESTORED_TYPES = ("custom", "namespace")
_PROVIDER_FIELDS = ("web_search_options", "mcp_servers")
"""These ask for a provider's tools too."""

_RUN_BY_CLIENT = re.compile(r"(bash|text_editor|memory|computer|browser|local_shell|apply_patch)(_\w+)?")
_VERSION = re.compile(r"_\d{8}$")


class Original(NamedTuple):
    """A tool as the client knows it, where vLLM knows it as something else."""

    name: str
    namespace: str | None
    custom: bool


def has_tools(body: Json) -> bool:
    return bool(body.get("tools") or body.get("functions")) or any(
        item.get("tools") for item in objects_in(body.get("input"))
    )


def originals(sent: Json, rewritten: Json) -> dict[str, Original]:
    """By flat name, the tools of a Responses request whose calls the reply must restore."""
    tools = [tool for tool in with_additional_tools(sent).get("tools") or () if tool.get("type") in _RESTORED_TYPES]
    was_flattened = all(tool.get("type") != "namespace" for tool in rewritten.get("tools") or ())
    flattened = [member for member in members(tools) if member.namespace and was_flattened]
    custom = filter(_is_custom, members([*tools, *loaded_tools(sent)]))
    return {each.name: Original(each.own_name, each.namespace, _is_custom(each)) for each in (*flattened, *custom)}


def _is_custom(member: Member) -> bool:
    return member.tool.get("type") == "custom"


def provider_tools(body: Json, target: Target) -> tuple[str, ...]:
    """The names of the tools that only a provider can run."""
    tools = objects_in(body.get("tools"))
    names = (str(tool.get("name") or tool["type"]) for tool in tools if _is_providers(tool, target))
    return (*names, *(field for field in _PROVIDER_FIELDS if body.get(field) not in (None, [])))


def _is_providers(tool: Json, target: Target) -> bool:
    """As in `{"type": "web_search_20250305", "name": "web_search"}`."""
    if _is_client_tool(tool):
        return False
    if target.route == RESPONSES:
        return not _is_served(tool, target.served_types)
    return tool.get("type") not in (None, "function", "custom") and not _has_schema(tool)


def _has_schema(tool: Json) -> bool:
    """Such a tool is the client's own. If its type is mistyped, it must get vLLM's error, and not vanish."""
    return not {"function", "parameters", "input_schema"}.isdisjoint(tool)


def without_provider_tools(body: Json, target: Target) -> Json:
    names = provider_tools(body, target)
    if not names:
        return body
    kept = [tool for tool in body.get("tools") or () if not _is_providers(tool, target)]
    callable_tools = [*kept, *loaded_tools(body)]
    _check_choice(body.get("tool_choice"), names, callable_tools)
    if callable_tools:
        return {**body, "tools": kept}
    return without(body, "tools", "tool_choice")


def _check_choice(choice: object, left_out: tuple[str, ...], kept: list[Json]) -> None:
    """A request that insists on a provider's tool must not get an answer made without it."""
    fields: Json = choice if isinstance(choice, dict) else {"type": choice}
    name = fields.get("function", fields).get("name") or fields["type"]
    is_kept = any(tool.get("function", tool).get("name") == name for tool in kept)
    if name in left_out and not is_kept:
        raise RequestError(f"tool_choice names {name!r:.80}, a provider's own tool, which this server cannot run")
    if not kept and fields.get("mode", fields["type"]) not in (None, "auto", "none"):
        raise RequestError("tool_choice requires a call, but the request has only a provider's own tools")


def with_additional_tools(body: Json) -> Json:
    """Codex declares tools in an item of the input."""
    items = [item for item in objects_in(body.get("input")) if item.get("type") == "additional_tools"]
    if not items:
        return body
    tools = merged([*(body.get("tools") or ()), *(tool for item in items for tool in item["tools"])])
    others = [item for item in body["input"] if item.get("type") != "additional_tools"]
    return {**body, "tools": tools, "input": others}


def with_schemas_as_objects(body: Json, target: Target) -> Json:
    key = "input_schema" if target.route == MESSAGES else "parameters"

    def readable(function: Json) -> Json:
        if function.get(key) is None and (misnamed := function.get("input_schema") or function.get("inputSchema")):
            function = {**function, key: misnamed}
        is_required = target.route == MESSAGES and function.get("type") in (None, "custom")
        if function.get(key) is None:
            return {**function, key: {}} if is_required and "parameters" not in function else function
        schema = schema_object(function[key])
        if schema is None:
            raise RequestError(f"the {key} of {function.get('name')!r:.80} must be a JSON Schema object")
        return {**function, key: schema}

    return _map_functions(body, readable)


def with_whole_descriptions(body: Json, _: Target) -> Json:
    """A namespace's goes with its first member, so that the prompt has it once."""

    def described(tool: Json) -> Json:
        if examples := tool.get("input_examples"):
            return _with_paragraph(tool, f"Examples of its arguments: {json_text(examples)}")
        if tool.get("type") != "namespace" or not (tool.get("description") and tool.get("tools")):
            return tool
        first, *others = tool["tools"]
        return {
            **tool,
            "tools": [_with_paragraph(first, f"On all {tool['name']} tools: {tool['description']}"), *others],
        }

    return _map_functions(body, described)


def _with_paragraph(tool: Json, paragraph: str) -> Json:
    return {**tool, "description": f"{tool.get('description') or ''}\n\n{paragraph}".lstrip()}


def _map_functions(body: Json, change: Callable[[Json], Json]) -> Json:
    """`change` gets each tool's own fields, wherever the route keeps them: also in a namespace or a search's result."""

    def in_tool(tool: Json) -> Json:
        if isinstance(tool.get("function"), dict):
            return {**tool, "function": change(tool["function"])}
        return change(in_holder(tool))

    def in_holder(holder: Json) -> Json:
        return map_parts(holder, in_tool, "tools")

    def in_entry(entry: Json) -> Json:
        return entry if entry.get("type") == "mcp_list_tools" else in_holder(entry)  # Those are a provider's.

    return map_entries(in_holder(body), in_entry)


def with_custom_tools_as_functions(body: Json, target: Target) -> Json:
    body, served_types = dict(body), target.served_types
    known = _known(body)
    custom = {member.name for member in known if _is_custom(member)}
    if any(member.namespace and member.own_name in custom for member in known):
        served_types -= {"custom"}  # vLLM's stream would take the member for the custom tool of the same name
    if body.get("tools"):
        body["tools"] = [_lowered(tool, served_types) for tool in body["tools"]]
    if isinstance(body.get("input"), list):
        body["input"] = [_lowered_item(item, served_types) for item in body["input"]]
    choice = body.get("tool_choice")
    if isinstance(choice, dict) and _was_lowered(choice, body):
        body["tool_choice"] = {"type": "function", "name": Names(known).chosen(choice)}
    return body


def with_flat_choice(body: Json, _: Target) -> Json:
    choice = body.get("tool_choice")
    if not (isinstance(choice, dict) and choice.get("namespace")):
        return body
    return {**body, "tool_choice": {"type": "function", "name": Names(_known(body)).chosen(choice)}}


def _known(body: Json) -> list[Member]:
    return [*members(body.get("tools") or ()), *members(loaded_tools(body))]


def loaded_tools(body: Json) -> list[Json]:
    """The tools that the tool searches of a Responses request have found."""
    searches = [item for item in objects_in(body.get("input")) if item.get("type") == "tool_search_output"]
    return [tool for search in searches for tool in objects_in(search.get("tools"))]


def _is_served(tool: Json, served_types: frozenset[str]) -> bool:
    if tool.get("type") == "tool_search":
        return is_run_by_client(tool) and "tool_search" in served_types
    return is_run_by_client(tool) or _has_schema(tool) or tool["type"] in served_types


def _was_lowered(choice: Json, body: Json) -> bool:
    """Whether `choice` names a custom tool that is now a function."""
    still_custom = [tool["name"] for tool in body.get("tools") or () if tool.get("type") == "custom"]
    return choice.get("type") == "custom" and choice["name"] not in still_custom


def _lowered(tool: Json, served_types: frozenset[str], enforced: bool = True) -> Json:
    """No vLLM serves a custom tool that has a grammar or stands in a namespace. As a function, every vLLM does."""
    if tool.get("type") == "namespace":
        return {**tool, "tools": [_lowered(inner, frozenset(), enforced) for inner in tool["tools"]]}
    if tool.get("type") == "custom" and (grammar_of(tool) or "custom" not in served_types):
        return custom_as_function(tool, enforced)
    return tool


def _lowered_item(item: Json, served_types: frozenset[str]) -> Json:
    match item.get("type"):
        case "custom_tool_call":
            call: Json = {key: item[key] for key in ("call_id", "name", "namespace") if key in item}
            arguments = json_text({INPUT_KEY: item.get("input") or ""})
            return {"type": "function_call", **call, "arguments": arguments}
        case "custom_tool_call_output":
            result: Json = {key: item[key] for key in ("call_id", "output", "status") if key in item}
            return {"type": "function_call_output", **result}
        case "tool_search_output":
            # vLLM writes these schemas into a message, where the mask's keyword could not be taken out again.
            return {**item, "tools": [_lowered(tool, served_types, enforced=False) for tool in item["tools"]]}
    return item


class _Definition(NamedTuple):
    description: str
    properties: Json
    required: tuple[str, ...] = ()


def _string(description: str) -> Json:
    return {"type": "string", "description": description}


_FILE_KEYS = {
    "path": _string("The file or directory."),
    "view_range": {"type": "array", "items": {"type": "integer"}, "description": "For view: the first and last line."},
    "file_text": _string("For create: the whole file."),
    "old_str": _string("For str_replace: the exact text to replace, which must occur once."),
    "new_str": _string("For str_replace: the text to put in its place."),
    "insert_line": {"type": "integer", "description": "For insert: the line after which to insert, or 0."},
    "insert_text": _string("For insert: the text."),
}
_FILE_COMMANDS = ["view", "create", "str_replace", "insert"]
_DEFINITIONS = {
    "bash": _Definition(
        "Run a command in a bash session, which keeps its state between calls.",
        {"command": _string("The command."), "restart": {"type": "boolean", "description": "Start a new session."}},
    ),
    "text_editor": _Definition(
        "View, create and edit files.",
        {"command": {"type": "string", "enum": _FILE_COMMANDS}, **_FILE_KEYS},
        ("command", "path"),
    ),
    "memory": _Definition(
        "Keep notes that outlast this conversation, as files under /memories. View that directory before a task.",
        {
            "command": {"type": "string", "enum": [*_FILE_COMMANDS, "delete", "rename"]},
            **_FILE_KEYS,
            "old_path": _string("For rename, in place of path."),
            "new_path": _string("For rename."),
        },
        ("command",),
    ),
}
_OTHER_KEYS = ("text_editor_20241022", "text_editor_20250124", "text_editor_20250429")
"""These take the text to insert as `new_str`."""


def with_client_tools_defined(body: Json, target: Target) -> Json:
    """A tool that a provider defines and the client runs comes with no schema, as the provider's models know it."""
    if not any(map(_is_client_tool, objects_in(body.get("tools")))):
        return body
    return {**body, "tools": [_defined(tool, target) if _is_client_tool(tool) else tool for tool in body["tools"]]}


def _is_client_tool(tool: Json) -> bool:
    if tool.get("type") == "shell":
        return not str((tool.get("environment") or {}).get("type")).startswith("container")
    if tool.get("type") == "video_read":
        return tool.get("execution") == "client"
    return bool(_RUN_BY_CLIENT.fullmatch(str(tool.get("type"))))


def _defined(tool: Json, target: Target) -> Json:
    definition = _DEFINITIONS.get(_VERSION.sub("", tool["type"])) if target.route == MESSAGES else None
    if definition is None:
        raise RequestError(
            f"this server has no definition of the tool type {tool['type']!r:.80}: declare the tool as a function"
        )
    properties = dict(definition.properties)
    if tool["type"] in _OTHER_KEYS:
        del properties["insert_text"]
        properties["new_str"] = _string("For str_replace and insert: the new text.")
    schema = {"type": "object", "properties": properties, "required": list(definition.required)}
    return {"description": definition.description, "input_schema": schema, **tool, "type": "custom"}
