"""The Hermes-XML format, tools as typed signatures, and each request's Lark."""

from hermes_xml.grammar.markup import reasoning_after, render_call
from hermes_xml.grammar.reference import FormatError, StrictCall, parse_strict
from hermes_xml.grammar.specialise import RequestGrammar, specialise
from hermes_xml.grammar.toolset import ToolError, Toolset, read_tools
from hermes_xml.grammar.turn import LEVELS, Level, ReasoningState, Turn
from hermes_xml.grammar.values import Relaxed

__all__ = [
    "LEVELS",
    "FormatError",
    "Level",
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
