"""What the demo asks.

SmolLM2 was not trained on this format and seldom ends a free string, so the tools take enums, numbers and booleans,
and the history shows a call to each.
"""

import json
from collections.abc import Callable
from typing import Any

from hermes_xml.cli.samples.drift import drifted_call


def _tool(name: str, description: str, **properties: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


_ROOM = {"type": "string", "enum": ["kitchen", "bedroom", "office"]}

TOOLS = [
    _tool("set_heating", "Set a room's temperature.", room=_ROOM, degrees={"type": "integer"}),
    _tool("switch_light", "Switch a room's light on or off.", room=_ROOM, on={"type": "boolean"}),
    _tool("start_timer", "Start a timer.", minutes={"type": "integer"}),
]

_EXAMPLES: list[tuple[str, str, dict[str, Any]]] = [
    ("Start a timer for 5 minutes.", "start_timer", {"minutes": 5}),
    ("Switch the office light on.", "switch_light", {"room": "office", "on": True}),
    ("Set the heating in the bedroom to 18 degrees.", "set_heating", {"room": "bedroom", "degrees": 18}),
    ("Switch the kitchen light off.", "switch_light", {"room": "kitchen", "on": False}),
]

DRIFT_PROMPTS = [
    "Start a timer for twelve minutes.",
    "Turn on the light in the bedroom.",
    "Timer: 10 minutes.",
]
OVERRIDE_PROMPT = "Switch the kitchenette light on."
MAX_TOKENS = 96


def conversation(prompt: str, encode: Callable[[Any], Any] = json.dumps, drifted: bool = False) -> list[dict[str, Any]]:
    """The API takes a call's arguments as JSON text. For a chat template, pass `encode=dict`."""
    messages: list[dict[str, Any]] = []
    for number, (request, name, arguments) in enumerate(_EXAMPLES):
        call = {"name": name, "arguments": encode(arguments)}
        made: dict[str, Any] = {"tool_calls": [{"id": f"call_{number}", "type": "function", "function": call}]}
        if drifted:  # As a client keeps a call that its server could not parse.
            made = {"content": drifted_call(name, arguments, number)}
        messages += [
            {"role": "user", "content": request},
            {"role": "assistant", **made},
            {"role": "tool", "tool_call_id": f"call_{number}", "content": "done"},
        ]
    return [*messages, {"role": "user", "content": prompt}]
