"""The plugin's logger, how text from outside enters a line, and faults that are logged once and survived."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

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


Result = TypeVar("Result")


class CircuitBreaker:
    """A report of overrides is never worth a request, so the first error turns reporting off in that process."""

    def __init__(self) -> None:
        self._has_failed = False

    def run(self, work: Callable[..., Result], *args: object) -> Result | None:
        """The work's result, or None from its first error on."""
        if self._has_failed:
            return None
        try:
            return work(*args)
        except Exception as error:
            self._has_failed = True
            logger.error("hermes-xml: overrides are no longer reported, after this fault: %.300r", error)
            return None


breaker = CircuitBreaker()


@cache
def log_drafts_fault(task: str) -> None:
    """Corrections only save time, so a fault in them costs nothing else. Call it while handling the exception."""
    logger.exception("hermes-xml: could not %s, so some drafts go uncorrected. This is logged once.", task)
