"""Tools that a provider defines and the client runs. They come with no schema, as the provider's models know it."""

import re
from typing import NamedTuple

from hermes_xml.protocol.rewrites.target import Target
from hermes_xml.protocol.routes import MESSAGES, Json, RequestError, objects_in

_RUN_BY_CLIENT = re.compile(r"(bash|text_editor|memory|computer|browser|local_shell|apply_patch)(_\w+)?")
_VERSION = re.compile(r"_\d{8}$")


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
    if not any(map(is_client_tool, objects_in(body.get("tools")))):
        return body
    return {**body, "tools": [_defined(tool, target) if is_client_tool(tool) else tool for tool in body["tools"]]}


def is_client_tool(tool: Json) -> bool:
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
