"""A chat template, rendered in Jinja's sandbox with no tokenizer."""

import json
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from hermes_xml.grammar.format.tags import THINK
from hermes_xml.protocol.rewrites.target import EFFORTS, Place, Unsupported
from hermes_xml.protocol.routes import INSTRUCTION_ROLES, Json
from hermes_xml.protocol.samples import SAMPLE_HISTORY, SAMPLE_QUESTION, SAMPLE_TOOL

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
