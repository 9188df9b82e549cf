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


def fate_of(route, place, name):
    """None if the manual does not say. A name in full outranks a pattern."""
    section = _PAGE.partition(f"\n### {_HEADINGS[route]}\n")[2].partition("\n#")[0]
    rows = re.findall(rf"^\| {place} \| (\w+) \|(.*?)\|", section, re.MULTILINE)
    fates = {pattern: fate for fate, names in rows for pattern in re.findall(r"`(.+?)`", names)}
    return fates.get(name) or next((fate for pattern, fate in fates.items() if fnmatchcase(name, pattern)), None)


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
