"""The plugin's logger, and how text from outside enters a line."""

import logging
from collections.abc import Sequence

MOST_LISTED = 20

logger = logging.getLogger("vllm.hermes_xml")  # under vLLM's logger, for its handlers and level
logger.addHandler(logging.NullHandler())  # quiet in a program that uses the parsers and has set up no logging


def literal(text: object) -> str:
    """Short, quoted, and with no control character."""
    return repr(str(text)[:200])


def listing(entries: Sequence[str]) -> str:
    """The first few entries, and a count of the others."""
    shown = "; ".join(entries[:MOST_LISTED])
    return f"{shown}; and {len(entries) - MOST_LISTED} more" if len(entries) > MOST_LISTED else shown
