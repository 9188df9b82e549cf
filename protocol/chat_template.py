"""A chat template, rendered in Jinja's sandbox with no tokenizer.

What it refuses or loses, and which format of call it shows the model, is found by rendering a small tool conversation.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from hermes_xml.grammar import read_tools
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER, THINK
from hermes_xml.parsing import parse
from hermes_xml.protocol.rewrites.target import EFFORTS, Place, Unsupported
from hermes_xml.protocol.routes import INSTRUCTION_ROLES, Json, without

SAMPLE_NAME = "tide_table"
SAMPLE_ARGUMENTS = {
    "harbour": 'Port "Ellery"\n<north>',
    "days": 3,
    "metric": True,
    "hours": [6, 18],
    "datum": {"id": "a"},
}
_TYPES = {"harbour": "string", "days": "integer", "metric": "boolean", "hours": "array", "datum": "object"}
_SCHEMA = {"type": "object", "properties": {key: {"type": kind, "description": key} for key, kind in _TYPES.items()}}

SAMPLE_TOOL: Json = {
    "type": "function",
    "function": {"name": SAMPLE_NAME, "description": "Look up the tides.", "parameters": _SCHEMA},
}
SAMPLE_QUESTION: Json = {"role": "user", "content": "When is high water?"}
SAMPLE_RESULT: Json = {"role": "tool", "tool_call_id": "call00001", "content": "At noon."}
_CALL = {"id": "call00001", "type": "function", "function": {"name": SAMPLE_NAME, "arguments": SAMPLE_ARGUMENTS}}
SAMPLE_HISTORY: list[Json] = [
    SAMPLE_QUESTION,
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    SAMPLE_RESULT,
]

_SYSTEM = {"role": "system", "content": "Be brief."}
_BEFORE: dict[Place, list[Json]] = {
    "first": [],
    "leading": [_SYSTEM],
    "late": [_SYSTEM, SAMPLE_QUESTION, {"role": "assistant", "content": "Where?"}],
}

XML = "xml"
JSON = "JSON"
REMEDY = "serve the base model's own XML template with --chat-template, or grammar/chat_template.jinja in this package"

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


class TemplateError(ValueError):
    """The text is not a Jinja template."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class RenderError(Exception):
    """The template failed on a conversation."""


class ChatTemplate:
    """A template, with the names and filters that transformers gives it."""

    def __init__(self, text: str) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(
            raise_exception=_raise, strftime_now=datetime.now().strftime, bos_token="", eos_token=""
        )
        self.text = text
        try:
            self._template = environment.from_string(text)
        except jinja2.TemplateSyntaxError as error:
            raise TemplateError(f"not a Jinja template: {error.message}", error.lineno) from error
        except (RecursionError, SyntaxError) as error:
            raise TemplateError("the template is nested too deeply", 1) from error

    def render(self, messages: list[Json], tools: list[Json], options: Json) -> str:
        try:
            return self._template.render(
                {**options, "messages": messages, "tools": tools or None, "add_generation_prompt": True}
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise RenderError(f"{type(error).__name__}: {' '.join(str(error).split())[:200]}") from error

    @cached_property
    def unsupported(self) -> Unsupported:
        """Found by trying. Where even a plain conversation fails, a failure says nothing, and nothing is rewritten."""
        if self._refuses([_SYSTEM, *SAMPLE_HISTORY]):
            return Unsupported()
        instructions = frozenset(
            (role, place)
            for role in INSTRUCTION_ROLES
            for place, before in _BEFORE.items()
            if self._refuses([*before, {**_SYSTEM, "role": role}, SAMPLE_QUESTION])
        )
        *call, result = SAMPLE_HISTORY
        reference = {"type": "tool_reference", "name": SAMPLE_TOOL["function"]["name"]}
        quoting = {"role": "assistant", "content": f"Mind the\n{THINK.close} there."}
        return Unsupported(
            instructions=instructions,
            developer_role="'developer'" not in self.text and '"developer"' not in self.text,
            tool_references=self._refuses([*call, {**result, "content": [reference]}]),
            call_ids=self._loses(result["tool_call_id"], SAMPLE_HISTORY),
            quoted_think=self._loses("Mind the", [SAMPLE_QUESTION, quoting, SAMPLE_QUESTION]),
            no_question=self._refuses([_SYSTEM]),
            efforts=frozenset(each for each in EFFORTS if self._refuses(SAMPLE_HISTORY, reasoning_effort=each)),
        )

    def keeps_earlier_reasoning(self, options: Json) -> bool:
        """Whether reasoning from before the user's last message stays in the prompt."""
        thought = "Mind the tide."
        answer = {"role": "assistant", "content": "Six.", "reasoning": thought, "reasoning_content": thought}
        with suppress(RenderError):
            return thought in self.render([SAMPLE_QUESTION, answer, SAMPLE_QUESTION], [SAMPLE_TOOL], options)
        return False

    def _refuses(self, messages: list[Json], **options: Any) -> bool:
        try:
            self.render(messages, [SAMPLE_TOOL], {"enable_thinking": True, **options})
        except RenderError:
            return True
        return False

    def _loses(self, text: str, messages: list[Json]) -> bool:
        return not self._refuses(messages) and text not in self.render(messages, [SAMPLE_TOOL], {})


def _to_json(value: Any, **options: Any) -> str:
    """Jinja's own filter escapes HTML, which no model was trained on."""
    allowed = {key: options[key] for key in ("indent", "separators", "sort_keys") if key in options}
    return json.dumps(value, ensure_ascii=options.get("ensure_ascii", False), **allowed)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing in the prompt."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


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
        if not any(_faults_with_tools(template, without(options, name))):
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
