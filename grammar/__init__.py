"""The Hermes-XML format, tools as typed signatures, and each request's Lark."""

from hermes_xml.grammar.format.lark_files import FormatError, StrictCall, parse_strict
from hermes_xml.grammar.format.markup import render_call
from hermes_xml.grammar.format.override import ForcedClose, Override
from hermes_xml.grammar.format.reasoning import reasoning_after
from hermes_xml.grammar.format.turn import LEVELS, Level, ReasoningState, Turn
from hermes_xml.grammar.rules.listing import RequestGrammar, specialise
from hermes_xml.grammar.rules.schema_location import Relaxed
from hermes_xml.grammar.schema.toolset import ToolError, Toolset, read_tools

__all__ = [
    "LEVELS",
    "ForcedClose",
    "FormatError",
    "Level",
    "Override",
    "ReasoningState",
    "Relaxed",
    "RequestGrammar",
    "StrictCall",
    "ToolError",
    "Toolset",
    "Turn",
    "parse_strict",
    "read_tools",
    "reasoning_after",
    "render_call",
    "specialise",
]
