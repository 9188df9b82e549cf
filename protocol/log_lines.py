"""The log's lines about a turn and a refused request, which the server writes and `hermes-xml report` reads."""

import re

CUT_OUTSIDE_CALL = "a turn was cut outside a call:"

_LONGEST_REASON = 300
# vLLM's validation errors go on to quote the request, which may hold a conversation or a key.
_QUOTED_INPUT = re.compile(r"""(?:, 'input': |\[type=\w+, input_value=|,? ?\(?\bvalue=|\n\s*File ").*""", re.DOTALL)
_ADDRESS = re.compile(r"\b\w+://\S+")


def reason_of(message: str) -> str:
    """The start of an error's message, on one line, and short of any quoted request."""
    start = _QUOTED_INPUT.sub("", message[: 4 * _LONGEST_REASON])
    return " ".join(_ADDRESS.sub("[URL]", start).split())[:_LONGEST_REASON]
