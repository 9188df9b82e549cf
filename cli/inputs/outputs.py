"""A model's raw output, alone in a file or inside a capture. What only looks like one is refused by name."""

import json
import re
from dataclasses import dataclass

from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.inputs.files import TextFile, json_documents, read_text
from hermes_xml.cli.inputs.requests import Request, captured_request
from hermes_xml.protocol.capture import FORMAT, Capture

_REMEDY = "start the server with HERMES_XML_CAPTURE=DIR, and give the file that its log names"

# A comment or a code fence may stand before the object. A capture that is not sound JSON then gets JSON's error.
_CAPTURE = re.compile(rf'\s*(?:(?:```|//|#).*\n\s*)*\{{[\s\S]*"format"\s*:\s*"{FORMAT}"')
_HTTP_HEADERS = re.compile(r"\A(?:HTTP/[\d.]+ \d+.*\n(?:[\w-]+:.*\n)*\s*)+")
_EVENT_FIELDS = ("data:", "event:", "id:", "retry:", ":")
_JSON_EVENT = re.compile(r"^data: ?\{", re.MULTILINE)
# Keys that together mark a JSON object as something other than a model's text.
_NOT_OUTPUTS = {
    "a server's reply, which is already parsed": ({"id", "choices"}, {"id", "output"}, {"id", "stop_reason"}),
    "a request": ({"messages", "tools"}, {"messages", "model"}, {"input", "tools"}, {"input", "model"}),
}


@dataclass(frozen=True)
class SavedOutput:
    file: TextFile
    """The raw text. It is empty for the capture of a refused request."""
    request: Request | None = None
    """The request, if the file was a capture."""

    @property
    def capture(self) -> Capture | None:
        return self.request.capture if self.request else None


def read_output(path: str) -> SavedOutput:
    file = read_text(path)
    if _CAPTURE.match(file.text):
        return _captured_output(file)
    if what := _mistaken_for_output(_HTTP_HEADERS.sub("", file.text)):
        raise CommandError(f"{file.name}: this is {what}, and not the model's raw output; {_REMEDY}")
    return SavedOutput(file)


def _captured_output(file: TextFile) -> SavedOutput:
    first, *others = json_documents(file)
    if others:
        raise others[0].error("a second document begins here; this command takes one capture")
    request = captured_request(first)
    text = request.captured_turn.output if request.captured_turn else ""
    return SavedOutput(TextFile(f"{file.name} (output)", text), request)


def _mistaken_for_output(text: str) -> str | None:
    if _is_event_stream(text):
        return "an SSE stream of a reply, which is already parsed"
    keys = _keys_of(text)
    return next((what for what, marks in _NOT_OUTPUTS.items() if any(mark <= keys for mark in marks)), None)


def _is_event_stream(text: str) -> bool:
    """Every line must be a field, since a model may be writing such a stream into a file."""
    first, *others = text.strip().split("\n")
    lines = [first, *others[:-1]]  # A stream may have been cut inside its last line.
    return bool(_JSON_EVENT.search(text)) and all(line.startswith(_EVENT_FIELDS) for line in lines if line.strip())


def _keys_of(text: str) -> set[str]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return set()
    return set(value) if isinstance(value, dict) else set()
