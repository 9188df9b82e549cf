"""A chat template, rendered in Jinja's sandbox with no tokenizer."""

import json
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from hermes_xml.server.intake.conversation import (
    INSTRUCTION_ROLES,
    Place,
    Refusals,
    as_system_message,
    is_instruction,
    mend_conversation,
)
from hermes_xml.server.intake.routes import MESSAGES, Json, objects_in, text_of
from hermes_xml.server.intake.samples import SAMPLE_HISTORY, SAMPLE_QUESTION, SAMPLE_TOOL
from hermes_xml.server.intake.view import View

_SYSTEM = {"role": "system", "content": "Be brief."}
_BEFORE: dict[Place, list[Json]] = {
    "first": [],
    "leading": [_SYSTEM],
    "late": [_SYSTEM, SAMPLE_QUESTION, {"role": "assistant", "content": "Where?"}],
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
        self.names_developer = "'developer'" in text or '"developer"' in text
        """If it does not, vLLM from 0.27 on answers a developer message by moving all instructions to the front."""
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
    def refusals(self) -> Refusals:
        """Found by trying. Where even a plain conversation fails, a failure says nothing, and nothing is mended."""
        if self._refuses([_SYSTEM, *SAMPLE_HISTORY]):
            return Refusals()
        instructions = frozenset(
            (role, place)
            for role in INSTRUCTION_ROLES
            for place, before in _BEFORE.items()
            if self._refuses([*before, {**_SYSTEM, "role": role}, SAMPLE_QUESTION])
        )
        *call, result = SAMPLE_HISTORY
        reference = {"type": "tool_reference", "name": SAMPLE_TOOL["function"]["name"]}
        return Refusals(instructions, self._refuses([*call, {**result, "content": [reference]}]))

    def _refuses(self, messages: list[Json]) -> bool:
        try:
            self.render(messages, [SAMPLE_TOOL], {})
        except RenderError:
            return True
        return False


def render_view(template: ChatTemplate, view: View) -> str:
    """The prompt of a request, as the newest vLLM and our mends make it. Parts other than text are left out."""
    messages = [message.body for message in view.messages]
    has_developer = any(message.get("role") == "developer" for message in messages)
    if has_developer and not template.names_developer:
        messages = _instructions_first(messages, "\n\n")
    elif view.route == MESSAGES and ("system", "late") in template.refusals.instructions:
        messages = _instructions_first(messages, "")
    messages = mend_conversation(messages, replace(template.refusals, tool_references=True))
    return template.render([_as_vllm_passes(message) for message in messages], view.tools, view.template_options)


def _instructions_first(messages: list[Json], separator: str) -> list[Json]:
    instructions = list(filter(is_instruction, messages))
    others = [message for message in messages if not is_instruction(message)]
    return [as_system_message(instructions, separator), *others] if instructions else others


def _as_vllm_passes(message: Json) -> Json:
    """The content as text, the reasoning under both its names, and the arguments of calls decoded."""
    body = {**message, "content": text_of(message.get("content"))}
    if reasoning := message.get("reasoning") or message.get("reasoning_content"):
        body |= {"reasoning": reasoning, "reasoning_content": reasoning}
    if calls := objects_in(body.pop("tool_calls", None)):
        body["tool_calls"] = [{**call, "function": _decoded(call.get("function"))} for call in calls]
    return body


def _decoded(function: Any) -> Any:
    if not isinstance(function, dict) or not isinstance(function.get("arguments"), str):
        return function
    return {**function, "arguments": json.loads(function["arguments"])}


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
