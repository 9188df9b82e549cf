"""Corrections only save time, so a fault in making them must cost nothing else."""

from functools import cache

from hermes_xml.server.log import logger


@cache
def log_fault(task: str) -> None:
    """Call it while handling the exception. It logs each task's first fault only."""
    logger.exception("hermes-xml: could not %s, so some drafts go uncorrected. This is logged once.", task)
