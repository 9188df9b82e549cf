"""What a client gets for one request, in one form for every route."""

import json
from dataclasses import dataclass, field

from hermes_xml.cli.json_types import Json


@dataclass
class ReceivedCall:
    name: str = ""
    arguments: str = ""


@dataclass
class Completion:
    """The first choice of a reply, or as much of it as arrived."""

    status: int = 0
    error: str = ""
    """What the server said was wrong."""
    broken: str = ""
    """How the exchange broke off."""
    reasoning: str = ""
    """Read on the chat route only."""
    content: str = ""
    calls: dict[int, ReceivedCall] = field(default_factory=dict)
    finish_reason: str | None = None
    """`length` for a cut turn, whatever the route calls it."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    token_ids: list[int] = field(default_factory=list)
    """Empty unless the request set `return_token_ids`."""
    problems: list[Json] = field(default_factory=list)
    """The reply's `hermes_xml_problems`."""


def arguments_of(call: ReceivedCall) -> Json | None:
    """The call's arguments, if they are a JSON object."""
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None
