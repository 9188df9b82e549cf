"""A report of overrides is never worth a request, so the first error turns reporting off in that process."""

from collections.abc import Callable
from typing import Any, TypeVar

from hermes_xml.server.log import logger

Result = TypeVar("Result")


class CircuitBreaker:
    """Runs work until it fails once."""

    def __init__(self) -> None:
        self.has_failed = False

    def run(self, work: Callable[..., Result], *args: Any) -> Result | None:
        """The work's result, or None from its first error on."""
        if self.has_failed:
            return None
        try:
            return work(*args)
        except Exception as error:
            self.has_failed = True
            logger.error("hermes-xml: overrides are no longer reported, after this fault: %.300r", error)
            return None


breaker = CircuitBreaker()
