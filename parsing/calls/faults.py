"""Why a block is no whole call, and what its readers say that they expected."""

from hermes_xml.grammar.format.tags import FUNCTION, PARAMETER

A_FUNCTION = FUNCTION.opener("NAME")
A_PARAMETER = PARAMETER.opener("KEY")
A_PARAMETER_OR_END = f"{A_PARAMETER} or {FUNCTION.close}"
ONE_LINE_BREAK = "one line break between tags"


class Unreadable(Exception):
    """The block is not a call that can be read. The message says what was expected."""


class Cut(Exception):
    """The text ended, or another call began, before this one was complete."""
