"""Seed a history with drift. A model copies the garbled tags of its earlier turns."""

import re
from collections.abc import Mapping
from typing import Any

from hermes_xml.grammar import render_call

_OPENER = re.compile(r"<parameter=(\w+)>")
# The two that Carnice's users report.
_GARBLED_OPENERS = (r"<parameter \1>", r"<parameter<\1>>")


def drifted_call(name: str, arguments: Mapping[str, Any], number: int) -> str:
    """The call with garbled openers. Successive numbers take turns at the ways to garble them."""
    return _OPENER.sub(_GARBLED_OPENERS[number % len(_GARBLED_OPENERS)], render_call(name, arguments))
