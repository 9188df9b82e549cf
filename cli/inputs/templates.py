"""A chat template from a Jinja file, a tokenizer's JSON file, a model's folder or a model on the Hugging Face Hub."""

import re
from dataclasses import dataclass
from pathlib import Path

from hermes_xml.cli.download import fetch_files
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import TextFile, read_json, read_text
from hermes_xml.protocol.chat_template import ChatTemplate, RenderError, TemplateError
from hermes_xml.protocol.routes import RequestError, reading_json
from hermes_xml.protocol.view import View, render_view

# In vLLM's order for a request with tools. It then asks the tokenizer alone, which never reads chat_template.json.
_TEMPLATE_FILES = ("additional_chat_templates/tool_use.jinja", "chat_template.jinja", "tokenizer_config.json")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIXES = (".jinja", ".jinja2", ".j2", ".json", ".txt")


@dataclass(frozen=True)
class NamedTemplate:
    name: str
    template: ChatTemplate

    def prompt_for(self, view: View) -> str:
        """Raises RenderError, also where a message's content is malformed."""
        try:
            with reading_json():
                return render_view(self.template, view)
        except RequestError as error:
            raise RenderError(str(error)) from error


def read_template(location: str) -> NamedTemplate:
    if _is_hub_id(location):
        what = f"{location}: there is no such file or folder, and its template cannot be fetched from the Hub"
        file = _in_folder(fetch_files(location, _TEMPLATE_FILES, failure=what), location)
        file = TextFile(location, file.text)
    elif Path(location).is_dir():
        file = _in_folder(location, location)
    else:
        file = _in_file(location)
    try:
        return NamedTemplate(file.name, ChatTemplate(file.text))
    except TemplateError as error:
        raise CommandError(f"{file.name}:{error.line}: {error}") from error


def _is_hub_id(location: str) -> bool:
    """As `Qwen/Qwen3.6-27B` is. A mistyped `templates/mine.jinja` must not be sent to the Hub."""
    return bool(_HUB_ID.fullmatch(location)) and not location.endswith(_FILE_SUFFIXES) and not Path(location).exists()


def _in_folder(folder: str, name: str) -> TextFile:
    for path in (Path(folder, file) for file in _TEMPLATE_FILES):
        if path.is_file():
            return _in_file(str(path))
    raise CommandError(f"{name}: the folder has none of {', '.join(_TEMPLATE_FILES)}")


def _in_file(path: str) -> TextFile:
    if not path.endswith(".json"):
        return read_text(path)
    config = read_json(path)[0]
    template = config.value.get("chat_template") if isinstance(config.value, dict) else None
    if isinstance(template, list):
        named = {str(entry.get("name")): entry.get("template") for entry in template if isinstance(entry, dict)}
        template = named.get("tool_use", named.get("default"))
    if not isinstance(template, str):
        raise config.error("there is no `chat_template` here")
    return TextFile(f"{path} (chat_template)", template)
