"""The log's events, which the server writes as JSON and `hermes-xml report` reads."""

import re

MARK = "hermes-xml: "
TURN_EVENT = "turn"
REFUSAL_EVENT = "refused_request"

_LONGEST_REASON = 300
# vLLM's and xgrammar's errors go on to quote the request, which may hold a conversation, a key or an enum.
_QUOTE_STARTS = (
    r", 'input': ",
    r"\[type=\w+, input_value=",
    r",? ?\(?\bvalue=",
    r"""\{\s*"|\[\s*["']""",
    r"Final message to continue",
    r'\n\s*File "',
)
_QUOTED_INPUT = re.compile(rf"(?:{'|'.join(_QUOTE_STARTS)}).*", re.DOTALL)
_ADDRESS = re.compile(r"\b\w+://\S+")


def reason_of(message: str) -> str:
    """The start of an error's message, on one line, and short of any quoted request."""
    start = _QUOTED_INPUT.sub("", message[: 4 * _LONGEST_REASON])
    return " ".join(_ADDRESS.sub("[URL]", start).split())[:_LONGEST_REASON]
