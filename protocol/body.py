"""Rewrites of a request's JSON, before vLLM reads it. The body that is passed in is never changed."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from hermes_xml.protocol.routes import RESPONSES, Json, RequestError, Route, objects_in, reading_json
from hermes_xml.protocol.tool_choice import Names
from hermes_xml.protocol.tools import (
    INPUT_KEY,
    custom_as_function,
    grammar_of,
    is_run_by_client,
    members,
    merged,
)

NEWEST_TYPES = frozenset({"custom", "tool_search"})
"""The types of Responses tool that the newest vLLM serves, beside functions and their namespaces."""


class Original(NamedTuple):
    """A tool as the client knows it, where vLLM knows it as something else."""

    name: str
    namespace: str | None
    custom: bool


@dataclass(frozen=True)
class RewrittenBody:
    body: Json
    left_out: tuple[str, ...] = ()
    """Tools that only a provider can run."""
    originals: Mapping[str, Original] = field(default_factory=dict)
    """By flat name, the tools whose calls the reply must restore."""


class BodyRewrite(NamedTuple):
    """One more rewrite, for a vLLM that lacks something."""

    route: Route
    needed: Callable[[], bool]
    apply: Callable[[RewrittenBody], RewrittenBody]


def rewrite_body(route: Route, body: Json, served_types: frozenset[str] = NEWEST_TYPES) -> RewrittenBody:
    """`served_types` are the types of Responses tool that vLLM can be left with. Raises RequestError."""
    with reading_json():
        if route == RESPONSES:
            return _rewrite_responses(with_additional_tools(body), served_types)
        return _without(body, _is_providers)


def _is_providers(tool: Json) -> bool:
    """For chat and Messages, as in `{"type": "web_search_20250305", "name": "web_search"}`."""
    return tool.get("type") not in (None, "function", "custom") and not _has_schema(tool)


def _has_schema(tool: Json) -> bool:
    """Such a tool is the client's own. If its type is mistyped, it must get vLLM's error, and not vanish."""
    return not {"function", "parameters", "input_schema"}.isdisjoint(tool)


def _without(body: Json, is_left_out: Callable[[Json], bool]) -> RewrittenBody:
    names = tuple(str(tool.get("name") or tool["type"]) for tool in objects_in(body.get("tools")) if is_left_out(tool))
    if not names:
        return RewrittenBody(body)
    kept = [tool for tool in body["tools"] if not is_left_out(tool)]
    callable_tools = [*kept, *loaded_tools(body)]
    _check_choice(body.get("tool_choice"), names, callable_tools)
    if callable_tools:
        return RewrittenBody({**body, "tools": kept}, names)
    return RewrittenBody({key: value for key, value in body.items() if key not in ("tools", "tool_choice")}, names)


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


def _rewrite_responses(body: Json, served_types: frozenset[str]) -> RewrittenBody:
    rewritten = _without(body, lambda tool: not _is_served(tool, served_types))
    body = dict(rewritten.body)
    declared = list(members(body.get("tools") or ()))
    known = [*declared, *members(loaded_tools(body))]
    originals = {
        member.name: Original(member.own_name, member.namespace, custom=True)
        for member in known
        if member.tool.get("type") == "custom"
    }
    if any(member.namespace and member.own_name in originals for member in known):
        served_types -= {"custom"}  # vLLM's stream would take the member for the custom tool of the same name
    if body.get("tools"):
        body["tools"] = [_lowered(tool, served_types) for tool in body["tools"]]
    if isinstance(body.get("input"), list):
        body["input"] = [lowered_item(item, served_types) for item in body["input"]]
    choice = body.get("tool_choice")
    if isinstance(choice, dict) and (choice.get("namespace") or _was_lowered(choice, body)):
        body["tool_choice"] = {"type": "function", "name": Names(known).chosen(choice)}
    return RewrittenBody(body, rewritten.left_out, originals)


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


def lowered_item(item: Json, served_types: frozenset[str] = NEWEST_TYPES) -> Json:
    match item.get("type"):
        case "custom_tool_call":
            call: Json = {key: item[key] for key in ("call_id", "name", "namespace") if key in item}
            arguments = json.dumps({INPUT_KEY: item.get("input") or ""}, ensure_ascii=False)
            return {"type": "function_call", **call, "arguments": arguments}
        case "custom_tool_call_output":
            return {"type": "function_call_output", "call_id": item["call_id"], "output": item["output"]}
        case "tool_search_output":
            # vLLM writes these schemas into a message, where the mask's keyword could not be taken out again.
            return {**item, "tools": [_lowered(tool, served_types, enforced=False) for tool in item["tools"]]}
    return item
