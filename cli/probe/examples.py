"""Conversations whose earlier calls show the format, so that even a model that was not trained on it will call."""

import json

from hermes_xml.cli.chat_shapes import chat_call
from hermes_xml.cli.json_types import Json


def few_shot_conversation(tool: str, examples: list[Json], wanted: Json) -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": "Call the tool."}]
    for number, arguments in enumerate(examples):
        call_id = f"call{number:05}"
        messages += [
            _ask(tool, arguments),
            {"role": "assistant", "content": "", "tool_calls": [chat_call(call_id, tool, json.dumps(arguments))]},
            {"role": "tool", "tool_call_id": call_id, "content": "Done."},
        ]
    return [*messages, _ask(tool, wanted)]


def _ask(tool: str, arguments: Json) -> Json:
    values = ", ".join(f"{key} {value}" for key, value in arguments.items())
    return {"role": "user", "content": f"Call {tool} once with {values}."}
