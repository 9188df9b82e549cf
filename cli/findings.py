"""What `check` finds in a toolset and in a history.

In a toolset: what the mask leaves unenforced, and what makes models slip. In a history: what a server refuses, and what
a model imitates.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from hermes_xml.cli.client.faults import find_call_markup
from hermes_xml.cli.json_types import Json, tool_name
from hermes_xml.cli.terminal import one_line
from hermes_xml.grammar import Toolset, Turn, specialise
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER
from hermes_xml.grammar.schema.keywords import KEYWORDS, Holds
from hermes_xml.grammar.schema.normalise import referent, tidy
from hermes_xml.grammar.schema.signature import Signature
from hermes_xml.protocol.chat_template import teaches_json
from hermes_xml.protocol.routes import INSTRUCTION_ROLES
from hermes_xml.protocol.view import ChatMessage

# An error breaks calls, a warning makes them less reliable, and a note says what the mask leaves to the tool.
Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

# Rules of thumb, not measured limits.
DEEP_NESTING = 4
HUGE_ENUM = 100

_SCHEMA_LEVEL_KEYWORDS = [
    name
    for name, row in KEYWORDS.items()
    if row.level == "schema" and row.narrow and (name == "format" or not row.escapes_mask)
]
_PLAIN_KEYWORDS = [name for name, row in KEYWORDS.items() if not isinstance(row.read, Holds)]
_SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions")
# Each with the step that it adds to a parameter's path.
_SCHEMA_HOLDERS = {
    "allOf": "",
    "anyOf": "",
    "oneOf": "",
    "items": "[]",
    "prefixItems": "[]",
    "additionalProperties": ".*",
}
_FIRST_JSON_KEY = re.compile(r"""\{\s*["']([^"']+)["']\s*:""")
_CALL_TAG = re.compile(rf"</?(?:{CALL.name}|{FUNCTION.name}|{PARAMETER.name}|invoke)[=> ]")


@dataclass(frozen=True)
class CheckFinding:
    """One line of `check`'s report."""

    severity: Severity
    code: str
    where: str
    message: str


def check_tools(tools: list[Json], toolset: Toolset, turn: Turn) -> Iterator[CheckFinding]:
    yield from _check_names(tools, toolset)
    if turn.level == "off":
        yield CheckFinding("warning", "mask_off", "request", "the level is `off`, so the mask enforces nothing")
    yield from _check_schemas(toolset, turn)
    for tool in tools:
        if signature := toolset.signatures.get(tool_name(tool)):
            yield from _check_as_written(tool["function"], signature)


def _check_names(tools: list[Json], toolset: Toolset) -> Iterator[CheckFinding]:
    for skipped in toolset.skipped:
        yield CheckFinding("error", "tool_left_out", skipped.name, f"no call to it can be written: {skipped.reason}")
    for name, copies in Counter(map(tool_name, tools)).items():
        if copies > 1:
            message = f"{copies} tools have this name; a call may fit any one"
            yield CheckFinding("warning", "duplicate_name", name, message)


def _check_schemas(toolset: Toolset, turn: Turn) -> Iterator[CheckFinding]:
    never_enforced = set()
    for relaxed in specialise(toolset, replace(turn, level="schema")).relaxed:
        where = f"{relaxed.tool}.{relaxed.path}" if relaxed.path else relaxed.tool
        never_enforced.add((where, relaxed.keyword))
        message = f"`{relaxed.keyword}` is not fully enforced: {relaxed.reason}"
        yield CheckFinding("note", "not_enforced", where, message)
    for signature in toolset.signatures.values():
        leaves_bounds = turn.level in ("form", "types") and not signature.strict
        for where, depth, schema in _walk(signature):
            yield from _check_size(where, depth, schema)
            bounds = [key for key in _SCHEMA_LEVEL_KEYWORDS if key in schema and (where, key) not in never_enforced]
            if bounds and leaves_bounds:
                message = f"only the `schema` level or strict: true enforces `{'`, `'.join(bounds)}`"
                yield CheckFinding("note", "needs_schema_level", where, message)


def _check_size(where: str, depth: int, schema: Json) -> Iterator[CheckFinding]:
    if depth == DEEP_NESTING and (schema.get("properties") or "items" in schema):
        advice = "models lose track of brackets and keys there, so flatten it or split the tool"
        yield CheckFinding(
            "warning", "deep_nesting", where, f"its values are nested over {depth} levels deep; {advice}"
        )
    if len(values := schema.get("enum", ())) > HUGE_ENUM:
        advice = "it fills the prompt, and a near miss is led to a wrong value, so take a string and check it"
        yield CheckFinding("warning", "huge_enum", where, f"an enum of {len(values)} values; {advice}")


def _check_as_written(function: Json, signature: Signature) -> Iterator[CheckFinding]:
    """What a signature no longer holds: descriptions, formats, and keywords that could not be read."""
    pending: list[tuple[str, Any]] = [
        (signature.name, function.get("parameters")),
        (signature.name, {"description": function.get("description")}),
    ]
    while pending:
        where, node = pending.pop()
        if isinstance(node, list):
            pending += [(where, item) for item in reversed(node)]
        elif isinstance(node, dict):
            for keyword, value in reversed(node.items()):
                if keyword in _SCHEMA_MAPS and isinstance(value, dict):
                    pending += [(f"{where}.{name}", value[name]) for name in reversed(value)]
                elif finding := _check_keyword(where, keyword, value, signature):
                    yield finding
                elif keyword in _SCHEMA_HOLDERS:
                    pending.append((where + _SCHEMA_HOLDERS[keyword], value))


def _check_keyword(where: str, keyword: str, value: Any, signature: Signature) -> CheckFinding | None:
    if keyword == "description" and isinstance(value, str) and _shows_a_call(value, signature):
        advice = "models copy it in place of the template's format, so describe the values in words"
        return CheckFinding("warning", "format_example", where, f"the description shows a call; {advice}")
    if keyword == "format" and keyword not in tidy([{keyword: value}])[0]:
        return CheckFinding("note", "not_enforced", where, "this `format` is neither enforced nor checked")
    if keyword in _PLAIN_KEYWORDS and not _says_nothing(keyword, value) and keyword not in tidy([{keyword: value}])[0]:
        message = f"`{keyword}` is ignored, because it cannot be {one_line(json.dumps(value), 40)}"
        return CheckFinding("warning", "ignored_keyword", where, message)
    return None


def _says_nothing(keyword: str, value: Any) -> bool:
    """As `required: []` and `uniqueItems: false` do. Draft 4's `exclusiveMinimum: true` speaks through `minimum`."""
    if isinstance(value, bool):
        return keyword.startswith("exclusive") or (keyword == "uniqueItems" and not value)
    return value in (None, [], {}, "")


def _shows_a_call(description: str, signature: Signature) -> bool:
    """Whether a description holds call markup, `name(key=...)`, or the tool's arguments as a JSON object."""
    as_code = rf"""\b{re.escape(signature.name)}\(\s*(?:\w+\s*[=:]|["'{{])"""
    if _CALL_TAG.search(description) or teaches_json(description) or re.search(as_code, description):
        return True
    return not signature.keys.isdisjoint(_FIRST_JSON_KEY.findall(description))


def _walk(signature: Signature) -> Iterator[tuple[str, int, Json]]:
    """Each subschema with its path and depth. One that `$ref`s share is visited once for each depth that matters."""
    pending: list[tuple[str, int, Json, frozenset[int]]] = [(signature.name, 0, signature.tidy_schema, frozenset())]
    seen = set()
    while pending:
        where, depth, schema, ancestors = pending.pop()
        visit = (id(schema), min(depth, DEEP_NESTING + 1))
        if id(schema) in ancestors or visit in seen:
            continue
        seen.add(visit)
        yield where, depth, schema
        inside = ancestors | {id(schema)} if depth <= DEEP_NESTING else ancestors  # Deeper, `seen` ends a cycle.
        children = _children(schema, signature.tidy_schema["$defs"])
        for step, child in reversed(list(children)):
            pending.append((where + step, depth + 1 if step else depth, child, inside))


def _children(schema: Json, definitions: Json) -> Iterator[tuple[str, Json]]:
    """Subschemas, each with the step that leads to its value: none for one that describes the same value."""
    if "$ref" in schema:
        yield "", referent(schema["$ref"], definitions)
    for keyword in ("allOf", "anyOf", "oneOf"):
        yield from (("", branch) for branch in schema.get(keyword, ()))
    yield from ((f".{key}", child) for key, child in schema.get("properties", {}).items())
    yield from ((".*", child) for child in schema.get("patternProperties", {}).values())
    yield from (("[]", child) for child in schema.get("prefixItems", ()))
    for step, keyword in ((".*", "additionalProperties"), ("[]", "items")):
        if keyword in schema:
            yield step, schema[keyword]


def check_history(messages: list[ChatMessage], toolset: Toolset | None) -> Iterator[CheckFinding]:
    yield from _check_pairing(messages)
    for message in messages:
        for call in message.calls:
            yield from _check_arguments(message.where, call["function"])
        yield from _check_text(message, toolset)


def _check_pairing(messages: list[ChatMessage]) -> Iterator[CheckFinding]:
    """Each call needs one result, before the user or the model speaks. Agents slip instructions in anywhere."""
    waiting: list[tuple[Any, CheckFinding]] = []
    for message in messages:
        if message.role in INSTRUCTION_ROLES:
            continue
        if message.role == "tool":
            ids, answered = [call_id for call_id, _ in waiting], message.body.get("tool_call_id")
            if answered in ids:
                del waiting[ids.index(answered)]
            else:
                yield CheckFinding(
                    "error",
                    "result_without_call",
                    message.where,
                    f"the result for id {answered!r} answers no open call of the turn before it; "
                    "drop it, or restore its call",
                )
            continue
        yield from (finding for _, finding in waiting)
        waiting = [(call.get("id"), _unanswered(message.where, call)) for call in message.calls]
    yield from (finding for _, finding in waiting)


def _unanswered(where: str, call: Json) -> CheckFinding:
    return CheckFinding(
        "error",
        "call_without_result",
        where,
        f"the call to {call['function'].get('name')} (id {call.get('id')!r}) has no result; "
        "add one, even an error, or drop the call",
    )


def _check_arguments(where: str, function: Json) -> Iterator[CheckFinding]:
    arguments = function.get("arguments")
    try:
        value = json.loads(arguments) if isinstance(arguments, str) else None
    except (ValueError, RecursionError):
        fault = "are not JSON, as when a call was cut" if arguments else "are empty, where no arguments are `{}`"
    else:
        if isinstance(value, dict):
            return
        fault = "are not a string that holds a JSON object"
    yield CheckFinding(
        "error",
        "arguments_not_json",
        where,
        f"the arguments of {function.get('name')} {fault}: {one_line(str(arguments), 60)}; "
        "mend them, or drop the call and its result",
    )


def _check_text(message: ChatMessage, toolset: Toolset | None) -> Iterator[CheckFinding]:
    if message.role in INSTRUCTION_ROLES and teaches_json(message.text):
        yield CheckFinding(
            "warning",
            "prompt_teaches_json",
            message.where,
            "the prompt shows calls as JSON, against the chat template; remove that instruction",
        )
        return
    markup = find_call_markup(message.text, toolset)
    if markup is None:
        return
    code, kind = ("drifted_markup", "a drifted call") if markup.drifted else ("raw_markup", "a raw call")
    found = f"the text holds {kind} at line {markup.line}: {one_line(markup.excerpt, 60)}"
    if message.role == "assistant":
        advice = "the model will imitate its own turn, so move the call to `tool_calls` or drop the turn"
        yield CheckFinding("error", code, message.where, f"{found}; {advice}")
    elif markup.drifted:
        yield CheckFinding(
            "warning", code, message.where, f"{found}; the model may imitate it, so do not quote it back"
        )
