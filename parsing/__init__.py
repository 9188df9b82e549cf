"""One incremental parser for strict and drifted Hermes-XML."""

from hermes_xml.grammar import ForcedClose, Override
from hermes_xml.parsing.causes import CAUSES, Cause
from hermes_xml.parsing.events import (
    ArgumentFragment,
    CallBegin,
    CallEnd,
    Code,
    Event,
    Outcome,
    Problem,
    Reasoning,
    RefusedCall,
    Text,
)
from hermes_xml.parsing.parser import Parser, Reply, parse

__all__ = [
    "CAUSES",
    "ArgumentFragment",
    "CallBegin",
    "CallEnd",
    "Cause",
    "Code",
    "Event",
    "ForcedClose",
    "Outcome",
    "Override",
    "Parser",
    "Problem",
    "Reasoning",
    "RefusedCall",
    "Reply",
    "Text",
    "parse",
]
