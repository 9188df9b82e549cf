"""Give a Responses client its calls back as it declared their tools: as custom calls, and in their namespaces."""

import json
import re
from collections.abc import Mapping

from hermes_xml.parsing.refusals import CUT_NOTICE
from hermes_xml.protocol.rewrites.tools import Original, with_additional_tools
from hermes_xml.protocol.routes import Json
from hermes_xml.protocol.tools import INPUT_KEY, flat_name

_INPUT_START = f'{{"{INPUT_KEY}": "'
_STRING_CONTENT = re.compile(r'[^"\\]*(?:\\.[^"\\]*)*')
_ECHOED_FIELDS = ("tools", "tool_choice")


class Restorer:
    """Rewrites one reply, whole or event by event.

    Nothing checks a custom tool's text, so no value could make a call unfit that was cut as it streamed. Such a call
    is never marked done, and the final output leaves it out.
    """

    def __init__(self, request: Json, originals: Mapping[str, Original]) -> None:
        request = with_additional_tools(request)
        self._echo = {field: request[field] for field in _ECHOED_FIELDS if request.get(field)}
        self._originals = originals
        self._input: _InputStream | None = None
        """Set while the open item is a function call that stands for a custom one."""

    def response(self, response: Json) -> Json:
        items = [self._item(item) for item in response["output"]]
        return {**response, **self._echo, "output": [item for item in items if not _was_cut(item.get("input", ""))]}

    def event(self, event: Json) -> Json | None:
        """The event to send in its place, if any."""
        if "response" in event:
            # Before 0.35 a cut stream ends as `response.completed`, and Codex would take the turn for finished.
            kind = "response.incomplete" if event["response"]["status"] == "incomplete" else event["type"]
            return {**event, "type": kind, "response": self.response(event["response"])}
        match event["type"]:
            case "response.output_item.added":
                item = self._item(event["item"])
                self._input = _InputStream() if item["type"] != event["item"]["type"] else None
                return {**event, "item": item}
            case "response.output_item.done":
                item = self._item(event["item"])
                return None if _was_cut(item.get("input", "")) else {**event, "item": item}
            case "response.function_call_arguments.delta" if self._input:
                text = self._input.feed(event["delta"])
                return {**event, "type": "response.custom_tool_call_input.delta", "delta": text} if text else None
            case "response.function_call_arguments.done" if self._input:
                place = {key: event[key] for key in ("item_id", "output_index", "sequence_number")}
                text = _input_of(event["arguments"])
                return self.event({"type": "response.custom_tool_call_input.done", **place, "input": text})
            case "response.custom_tool_call_input.delta" if _was_cut(event["delta"]):
                return None
            case "response.custom_tool_call_input.done" if _was_cut(event["input"]):
                return None
        return event

    def _item(self, item: Json) -> Json:
        if item["type"] != "function_call":
            return item
        original = self._originals.get(flat_name(item.get("namespace"), item["name"]))
        if original is None:
            return item
        restored = {**item, "name": original.name, "namespace": original.namespace}
        if original.custom:
            restored |= {"type": "custom_tool_call", "input": _input_of(restored.pop("arguments"))}
        return restored


class _InputStream:
    """A custom call's text, out of the fragments of its arguments. The parser ends no fragment inside an escape."""

    def __init__(self) -> None:
        self._start: str | None = ""
        """What has come so far, until it is known whether the text's string opens the arguments."""
        self._in_string = False

    def feed(self, fragment: str) -> str:
        if self._start is not None:
            self._start += fragment
            if len(self._start) < len(_INPUT_START):
                return ""
            self._in_string = self._start.startswith(_INPUT_START)
            fragment, self._start = self._start[len(_INPUT_START) :], None
        content = _STRING_CONTENT.match(fragment)
        if not (self._in_string and content):
            return ""
        self._in_string = content.end() == len(fragment)
        return str(json.loads(f'"{content[0]}"'))


def _input_of(arguments: str) -> str:
    """The text of a custom call. Arguments that hold none are passed on as written, for the client to refuse."""
    try:
        text = json.loads(arguments)[INPUT_KEY]
    except (ValueError, KeyError, RecursionError):
        return arguments
    return text if isinstance(text, str) else arguments


def _was_cut(text: str) -> bool:
    """Whether a custom call's text is really the arguments of a cut call, which are not JSON."""
    return text.endswith(f'"{CUT_NOTICE}')
