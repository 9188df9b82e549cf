"""Which format of call a chat template shows the model, judged by what it renders."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from hermes_xml.grammar import read_tools
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER
from hermes_xml.parsing import parse
from hermes_xml.protocol.chat_template import ChatTemplate, RenderError
from hermes_xml.protocol.routes import Json
from hermes_xml.protocol.samples import (
    SAMPLE_ARGUMENTS,
    SAMPLE_HISTORY,
    SAMPLE_NAME,
    SAMPLE_QUESTION,
    SAMPLE_RESULT,
    SAMPLE_TOOL,
)

XML = "xml"
JSON = "JSON"
REMEDY = "serve the base model's own XML template with --chat-template, or the one in this package"

_MOST_OPTIONS = 32  # A request may bring any number, and each costs a rendering.
_JSON_CALL = re.compile(
    r"""["']name["']\s*:[^{}]{0,200}["'](?:arguments|parameters)["']\s*:(?!\s*\{\s*"(?:type|properties)")"""
    r"""|["']arguments["']\s*:.{0,200}["']name["']\s*:"""
    rf"""|{re.escape(CALL.open)}\s*\{{\s*["']"""
)
# Other families' formats, each by a mark that only it has. They come before JSON, which some use for arguments.
_OTHER_FORMATS = {
    "GLM's <arg_key> tags": re.compile("<arg_key>"),
    "Seed-OSS's <seed:tool_call> tags": re.compile("<seed:tool_call>"),
    "<invoke> tags": re.compile(r"<\S*\s?invoke name="),
    "Mistral's [TOOL_CALLS]": re.compile(r"\[TOOL_CALLS\]"),
    "Harmony messages": re.compile(r"\bto=functions\."),
    "Gemma's call: syntax": re.compile(r"<\|tool_call>call:"),
    "Python calls": re.compile(rf"\b{SAMPLE_NAME}\(\w+="),
}


class Fault(NamedTuple):
    code: str
    message: str


def teaches_json(text: str) -> bool:
    """Whether `text` shows a call as `{"name": ..., "arguments": ...}`."""
    return _JSON_CALL.search(text) is not None


def taught_format(prompt: str) -> str | None:
    """XML, JSON or the name of another format, for the calls that a prompt shows. None if it shows none we know."""
    for name, mark in _OTHER_FORMATS.items():
        if mark.search(prompt):
            return name
    if teaches_json(prompt):
        return JSON
    return XML if all(element.open in prompt for element in (CALL, FUNCTION, PARAMETER)) else None


def prompt_fault(prompt: str) -> Fault | None:
    """What is wrong with the prompt for SAMPLE_QUESTION and SAMPLE_TOOL."""
    if SAMPLE_NAME not in prompt:
        return Fault("template_omits_tools", f"the prompt does not list the tools; {REMEDY}")
    taught = taught_format(prompt)
    if taught == XML:
        return None
    if taught is None:
        tags = f"{CALL.open}, {FUNCTION.opener('...')} and {PARAMETER.opener('...')}"
        return Fault("template_omits_format", f"the prompt does not show {tags}; {REMEDY}")
    code = "template_teaches_json" if taught == JSON else "template_omits_format"
    return Fault(code, f"the prompt asks for calls as {taught}; {_remedy_for(taught)}")


def template_faults(template: ChatTemplate, options: Json) -> Iterator[Fault]:
    """`options` are the template's keyword arguments, which some templates choose their format by."""
    faults = list(_faults_with_tools(template, options))
    culprit = _option_at_fault(template, options) if faults else None
    for code, message in faults:
        if culprit:
            setting = f"{culprit}={options[culprit]!r:.80}"
            message = f"{message.removesuffix('; ' + REMEDY)}; the template's option {setting} does that: leave it out"
        yield Fault(code, message)


def fault_without_tools(template: ChatTemplate, options: Json) -> Fault | None:
    """An agent sends its history with no tools, as for a summary, and a model may have another template for that."""
    try:
        return history_fault(template.render(SAMPLE_HISTORY, [], options))
    except RenderError as error:
        return _failure(error)


def _option_at_fault(template: ChatTemplate, options: Json) -> str | None:
    """The one without which all is well, such as `tool_call_format` in froggeric's template."""
    for name in list(options)[:_MOST_OPTIONS]:
        others = {key: value for key, value in options.items() if key != name}
        if not any(_faults_with_tools(template, others)):
            return name
    return None


def _faults_with_tools(template: ChatTemplate, options: Json) -> Iterator[Fault]:
    try:
        if fault := prompt_fault(template.render([SAMPLE_QUESTION], [SAMPLE_TOOL], options)):
            yield fault
        if fault := history_fault(template.render(SAMPLE_HISTORY, [SAMPLE_TOOL], options)):
            yield fault
    except RenderError as error:
        yield _failure(error)


def _failure(error: RenderError) -> Fault:
    return Fault("template_fails", f"it fails on a plain tool conversation: {error}")


def history_fault(prompt: str) -> Fault | None:
    """What is wrong with the prompt for SAMPLE_HISTORY. A model imitates earlier calls, so they must read back."""
    turn = prompt.rpartition(SAMPLE_QUESTION["content"])[2].partition(SAMPLE_RESULT["content"])[0]
    start, end = turn.find(CALL.open), turn.rfind(CALL.close)
    written = turn[start : end + len(CALL.close)] if 0 <= start < end else turn
    calls = parse(written, read_tools([SAMPLE_TOOL])).calls
    read_back = [(call.name, json.loads(call.arguments), call.outcome) for call in calls]
    if read_back == [(SAMPLE_NAME, SAMPLE_ARGUMENTS, "clean")]:
        return None
    taught = taught_format(written)
    how = "in a form that does not read back equal" if taught in (None, XML) else f"as {taught}"
    message = f"it writes earlier calls {how}, which the model imitates: {written.strip()[:120]!r}"
    return Fault("template_rewrites_calls", f"{message}; {_remedy_for(taught)}")


def _remedy_for(taught: str | None) -> str:
    if taught in _OTHER_FORMATS:
        return (
            "this model needs another --tool-call-parser, or a --chat-template for Hermes-XML if it was tuned on that"
        )
    return REMEDY
