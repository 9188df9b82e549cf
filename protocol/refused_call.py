"""A refused call as a client gets it, and as the client sends it back.

It has a name that no tool has, so the client runs nothing, answers with an error and goes on. Its arguments carry the
notice and what the model wrote, for the next prompt. Some clients rename it or drop those, so its id is marked too.

    {"path": {"error": "not run"}, "hermes_xml_refused": "This call was not run. …",
     "hermes_xml_written": {"name": "save", "arguments": {"path": "a.py"}}}
"""

import json
import re
from contextlib import suppress
from typing import NamedTuple
from uuid import uuid4

from hermes_xml.grammar.schema.signature import Signature
from hermes_xml.parsing import RefusedCall
from hermes_xml.parsing.refusals import short_notice, unfit_arguments
from hermes_xml.protocol.routes import Json, json_object
from hermes_xml.protocol.tools import stands_for_custom_tool

REFUSED_NAME = "hermes_xml_refused"

_WRITTEN_KEY = "hermes_xml_written"
_NOT_JSON = "Not run: "
_MARKED_ID = re.compile(r"call_refused_(\w+)_[0-9a-f]{8}")
_CLIENTS_THAT_NEED_THE_NAME = (
    "Agents/Python",  # The OpenAI Agents SDK raises on an unknown name.
    "opencode/",  # It drops an unknown tool's arguments, but quotes in its error those that it cannot read.
)
"""How their User-Agent starts. Each runs nothing, and goes on, after arguments that are not JSON."""


class SentCall(NamedTuple):
    id: str
    name: str
    arguments: str


def as_sent(refused: RefusedCall, signature: Signature | None, user_agent: str = "") -> SentCall:
    # A library that ignores the name would else take the call for a model with all its defaults.
    members = json.dumps(unfit_arguments((), signature, "not run") | {REFUSED_NAME: refused.notice})
    written = f'{{"name": {json.dumps(refused.name)}, "arguments": {refused.arguments}}}'
    arguments = f'{members.removesuffix("}")}, "{_WRITTEN_KEY}": {written}}}'
    call_id = f"call_refused_{refused.cause}_{uuid4().hex[:8]}"
    # A custom tool takes any text, so only the name can stop it.
    takes_json = signature is not None and not stands_for_custom_tool(signature.schema)
    if takes_json and user_agent.startswith(_CLIENTS_THAT_NEED_THE_NAME):
        return SentCall(call_id, refused.name, _NOT_JSON + arguments)
    return SentCall(call_id, REFUSED_NAME, arguments)


class ReturnedCall(NamedTuple):
    """What is left of a refused call in a request's history."""

    function: Json
    """The name and arguments that the model wrote, as far as they came back."""
    notice: str


def read_returned(call: Json) -> ReturnedCall | None:
    """`call` is one of a chat message's `tool_calls`. None if it was not refused."""
    function = call.get("function")
    if not isinstance(function, dict):
        return None
    arguments = _marked_arguments(function.get("arguments"))
    marked_id = _MARKED_ID.search(str(call.get("id")))
    if not (arguments or marked_id or function.get("name") == REFUSED_NAME):
        return None
    notice = str(arguments.get(REFUSED_NAME) or short_notice(marked_id[1] if marked_id else ""))
    match arguments.get(_WRITTEN_KEY):
        case {"name": str(name), "arguments": dict(written)}:
            return ReturnedCall({"name": name, "arguments": json.dumps(written, ensure_ascii=False)}, notice)
    return ReturnedCall({**function, "arguments": "{}"}, notice)


def _marked_arguments(text: object) -> Json:
    if not (isinstance(text, str) and REFUSED_NAME in text):
        return {}
    arguments = json_object(text.encode(errors="replace")) or {}
    if REFUSED_NAME in arguments:
        return arguments
    quoted = str(arguments.get("error", "")) if arguments else text
    with suppress(ValueError, RecursionError):
        arguments, _ = json.JSONDecoder().raw_decode(quoted, quoted.index(f"{_NOT_JSON}{{") + len(_NOT_JSON))
        return arguments if REFUSED_NAME in arguments else {}
    return {}
