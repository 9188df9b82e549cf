"""What a check reports."""

from dataclasses import dataclass
from typing import Literal

# An error breaks calls, a warning makes them less reliable, and a note says what the mask leaves to the tool.
Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class CheckFinding:
    """One line of `check`'s report."""

    severity: Severity
    code: str
    where: str
    message: str
