"""A report of overrides is never worth a request, so the first fault in making one ends them."""

from collections.abc import Callable
from typing import Any, TypeVar

from hermes_xml.server.log import logger

Result = TypeVar("Result")


class Fuse:
    """Runs work until it fails once."""

    def __init__(self) -> None:
        self._blown = False

    def run(self, work: Callable[..., Result], *args: Any) -> Result | None:
        """The work's result, or None from its first fault on."""
        if self._blown:
            return None
        try:
            return work(*args)
        except Exception as error:
            self._blown = True
            logger.error("hermes-xml: overrides are no longer reported, after this fault: %.300r", error)
            return None


fuse = Fuse()
