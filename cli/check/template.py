"""Whether a chat template teaches this format, judged by what it renders in Jinja's sandbox."""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from hermes_xml.cli.chat_shapes import chat_call, chat_tool
from hermes_xml.cli.check.finding import CheckFinding
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.chat import Message
from hermes_xml.cli.inputs.files import TextFile, read_json, read_source
from hermes_xml.cli.inputs.requests import Request
from hermes_xml.cli.json_types import Json
from hermes_xml.cli.markup import teaches_json
from hermes_xml.cli.terminal import one_line
from hermes_xml.grammar import read_tools
from hermes_xml.parsing import parse

# In the order in which transformers prefers them for a request with tools.
_TEMPLATE_FILES = (
    "additional_chat_templates/tool_use.jinja",
    "chat_template.jinja",
    "chat_template.json",
    "tokenizer_config.json",
)
_FIX = "use the model's original template, or the one in this package"

_NAME = "tide_table"
_ARGUMENTS = {"harbour": 'Port "Ellery"\n<north>', "days": 3, "metric": True, "hours": [6, 18], "datum": {"id": "a"}}
_TYPES = {"harbour": "string", "days": "integer", "metric": "boolean", "hours": "array", "datum": "object"}
_TOOL = chat_tool(
    {"name": _NAME, "description": "Look up the tides."},
    {"type": "object", "properties": {key: {"type": kind, "description": key} for key, kind in _TYPES.items()}},
)
_QUESTION = {"role": "user", "content": "When is high water?"}
_RESULT = "At noon."
_HISTORY: list[Json] = [
    _QUESTION,
    {"role": "assistant", "content": "", "tool_calls": [chat_call("call00001", _NAME, _ARGUMENTS)]},
    {"role": "tool", "tool_call_id": "call00001", "content": _RESULT},
]


class RenderError(Exception):
    """The template failed on a conversation."""


def read_template(path: str) -> TextFile:
    """The template in a Jinja file, a tokenizer's JSON file or a model folder."""
    if Path(path).is_dir():
        found = next((Path(path, name) for name in _TEMPLATE_FILES if Path(path, name).is_file()), None)
        if found is None:
            raise CommandError(f"{path}: the folder has none of {', '.join(_TEMPLATE_FILES)}")
        path = str(found)
    if not path.endswith(".json"):
        return read_source(path)
    config = read_json(path)[0]
    template = config.value.get("chat_template") if isinstance(config.value, dict) else None
    if isinstance(template, list):
        named = {str(entry.get("name")): entry.get("template") for entry in template if isinstance(entry, dict)}
        template = named.get("tool_use", named.get("default"))
    if not isinstance(template, str):
        raise config.error("there is no `chat_template` here")
    return TextFile(f"{path} (chat_template)", template)


class ChatTemplate:
    """A template, with the names and filters that transformers gives it."""

    def __init__(self, source: TextFile) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(
            raise_exception=_raise, strftime_now=datetime.now().strftime, bos_token="", eos_token=""
        )
        self.name = source.name
        try:
            self._template = environment.from_string(source.text)
        except TemplateSyntaxError as error:
            raise CommandError(f"{source.name}:{error.lineno}: not a Jinja template: {error.message}") from error
        except (RecursionError, SyntaxError) as error:
            raise CommandError(f"{source.name}:1: the template is nested too deeply") from error

    def render(self, messages: list[Json], tools: list[Json], options: Json) -> str:
        try:
            return self._template.render(
                {**options, "messages": messages, "tools": tools, "add_generation_prompt": True}
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise RenderError(f"{type(error).__name__}: {one_line(str(error))}") from error


def check_template(template: ChatTemplate, request: Request | None) -> Iterator[CheckFinding]:
    options = request.settings.get("chat_template_kwargs") if request else None
    options = options if isinstance(options, dict) else {}
    try:
        yield from _check_instructions(template.name, template.render([_QUESTION], [_TOOL], options))
        yield from _check_written_call(template.name, template.render(_HISTORY, [_TOOL], options))
    except RenderError as error:
        yield CheckFinding("error", "template_fails", template.name, f"it fails on a plain tool conversation: {error}")
        return
    if request and request.messages:
        try:
            template.render([_as_vllm_passes(message) for message in request.messages], request.tools, options)
        except RenderError as error:
            yield CheckFinding("error", "template_fails", template.name, f"it fails on this request: {error}")


def _check_instructions(where: str, prompt: str) -> Iterator[CheckFinding]:
    if _NAME not in prompt:
        yield CheckFinding("error", "template_omits_tools", where, f"the prompt does not list the tools; {_FIX}")
    elif teaches_json(prompt):
        yield CheckFinding("error", "template_teaches_json", where, f"the prompt asks for calls as JSON; {_FIX}")
    elif not all(tag in prompt for tag in ("<tool_call>", "<function=", "<parameter=")):
        message = f"the prompt does not show <tool_call>, <function=...> and <parameter=...>; {_FIX}"
        yield CheckFinding("error", "template_omits_format", where, message)


def _check_written_call(where: str, prompt: str) -> Iterator[CheckFinding]:
    turn = prompt.rpartition(_QUESTION["content"])[2].partition(_RESULT)[0]
    start, end = turn.find("<tool_call>"), turn.rfind("</tool_call>")
    written = turn[start : end + len("</tool_call>")] if 0 <= start < end else turn
    reply = parse(written, read_tools([_TOOL]))
    if [(call.name, json.loads(call.arguments), call.outcome) for call in reply.calls] != [
        (_NAME, _ARGUMENTS, "clean")
    ]:
        how = "as JSON" if teaches_json(written) else "in a form that does not read back equal"
        message = f"it writes earlier calls {how}, which the model imitates: {one_line(written.strip(), 120)}; {_FIX}"
        yield CheckFinding("error", "template_rewrites_calls", where, message)


def _as_vllm_passes(message: Message) -> Json:
    """vLLM hands a template the content as text, and the arguments of calls decoded."""
    body = {**message.body, "content": message.text}
    if message.calls:
        body["tool_calls"] = [
            chat_call(call.get("id"), call["function"].get("name"), _decoded(call["function"].get("arguments")))
            for call in message.calls
        ]
    return body


def _decoded(arguments: Any) -> Json:
    """Faulty arguments count as none here: the history check reports them."""
    try:
        value = json.loads(arguments)
    except (ValueError, TypeError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _to_json(value: Any, **options: Any) -> str:
    """Jinja's own filter escapes HTML, which no model was trained on."""
    allowed = {key: options[key] for key in ("indent", "separators", "sort_keys") if key in options}
    return json.dumps(value, ensure_ascii=options.get("ensure_ascii", False), **allowed)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing in the prompt."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)
