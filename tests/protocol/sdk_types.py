"""The request types of the `openai` and `anthropic` SDKs, and what docs/prompts.md says becomes of each."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from types import UnionType
from typing import Literal, Union, get_args, get_origin

from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import get_type_hints, is_typeddict

from hermes_xml.protocol.routes import CHAT, MESSAGES, RESPONSES

REQUESTS = {
    CHAT: CompletionCreateParamsStreaming,
    RESPONSES: ResponseCreateParamsStreaming,
    MESSAGES: MessageCreateParamsStreaming,
}
_HEADINGS = {CHAT: "Chat", RESPONSES: "Responses", MESSAGES: "Messages"}
_PAGE = (Path(__file__).parents[2] / "docs/prompts.md").read_text()
_PLACES = {"fields": "Field", "items": "Entry", "parts": "Part", "inside messages": "Inside", "tools": "Tool"}
_FATES = {"Ignored": "ignored", "Rejected": "400"}
# The manual says that all it does not list is served. Naming those here makes a field that an SDK adds fail a test.
_SERVED = {
    CHAT: {
        ("Field", "read"): (
            "messages model frequency_penalty logit_bias logprobs max_completion_tokens max_tokens n "
            "parallel_tool_calls presence_penalty reasoning_effort response_format seed stop stream stream_options "
            "temperature tool_choice tools top_logprobs top_p"
        ),
        ("Field", "rewritten"): "functions function_call",
        ("Entry", "read"): "system user assistant tool",
        ("Entry", "rewritten"): "developer function",
        ("Part", "read"): "text image_url input_audio",
        ("Part", "rewritten"): "file refusal",
        ("Tool", "read"): "function",
    },
    RESPONSES: {
        ("Field", "read"): (
            "background include input instructions max_output_tokens model parallel_tool_calls previous_response_id "
            "reasoning store stream temperature text tool_choice tools top_logprobs top_p truncation"
        ),
        ("Entry", "read"): "message reasoning function_call function_call_output tool_search_call tool_search_output",
        ("Entry", "rewritten"): (
            "additional_tools configuration_update custom_tool_call custom_tool_call_output *_call *_output program "
            "mcp_* compaction current_time_reminder reasoning_deadline item_reference"
        ),
        ("Part", "read"): "input_text output_text input_image",
        ("Part", "rewritten"): "input_audio input_file input_video_reference refusal",
        ("Tool", "read"): "function namespace tool_search",
        ("Tool", "rewritten"): "custom",
    },
    MESSAGES: {
        ("Field", "read"): (
            "max_tokens messages model output_config stop_sequences stream system thinking tool_choice tools"
        ),
        ("Entry", "read"): "user assistant",
        ("Entry", "rewritten"): "system",
        ("Part", "read"): "text image thinking tool_use tool_result tool_addition tool_removal",
        ("Part", "rewritten"): (
            "document search_result *_tool_use *_tool_result mcp_tool_listing container_upload compaction fallback"
        ),
        ("Tool", "read"): "custom",
        ("Tool", "rewritten"): "bash_* text_editor_* memory_*",
    },
}


def fate_of(route, place, name):
    """None if neither the manual nor `_SERVED` says. A name in full outranks a pattern."""
    lists = {key: names.split() for key, names in _SERVED[route].items()} | _lists_in_manual(route)
    fates = {pattern: fate for (where, fate), patterns in lists.items() if where == place for pattern in patterns}
    return fates.get(name) or next((fate for pattern, fate in fates.items() if fnmatchcase(name, pattern)), None)


def _lists_in_manual(route):
    section = _PAGE.partition(f"\n### {_HEADINGS[route]}\n")[2].partition("\n#")[0].replace("\n  ", " ")
    items = re.findall(r"^- (\w+) ([\w ]+): (.*)", section, re.MULTILINE)
    return {(_PLACES[place], _FATES[fate]): re.findall(r"`(.+?)`", names) for fate, place, names in items}


def variants(hint):
    """The objects that a value of this type, or each of its items, may be."""
    if is_typeddict(hint):
        return [hint]
    return list(dict.fromkeys(variant for inner in get_args(hint) for variant in variants(inner)))


def fields(kind):
    return get_type_hints(kind)


def entries(route):
    return variants(fields(REQUESTS[route])["input" if route == RESPONSES else "messages"])


def parts(route):
    """Each kind of part, with the first role that may send it."""
    messages = [entry for entry in entries(route) if "role" in fields(entry)]
    messages.sort(key=lambda message: sample(fields(message)["role"]) != "user")
    found = {}
    for message in messages:
        for part in variants(fields(message).get("content")):
            found.setdefault(part, sample(fields(message)["role"]))
    return found


def tools(route):
    return variants(fields(REQUESTS[route])["tools"])


def name_of(kind):
    return sample(fields(kind).get("type") or fields(kind)["role"])


def sample(hint, path="x"):
    """A value with all of its fields, each string of which is a mark that names its place."""
    if is_typeddict(hint):
        is_deep = path.count("_0") > 4  # some types hold themselves
        return {} if is_deep else {name: sample(inner, f"{path}_0{name}") for name, inner in fields(hint).items()}
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return arguments[0]
    if origin in (Union, UnionType):
        return sample(arguments[0], path)
    if origin is dict or hint is object:
        return {"key": f"{path}_9"}
    if origin is not None and issubclass(origin, Iterable):
        return [sample(arguments[0], path)]
    if hint is str:
        return f'{{"key": "{path}_9"}}' if path.endswith("_0arguments") else f"{path}_9"
    return hint(0) if hint in (bool, int, float) else None


def marks_in(value):
    return set(re.findall(r"x_0\w+?_9", str(value)))
