"""Call markup in text that should hold none."""

import re
from dataclasses import dataclass

from hermes_xml.grammar import Toolset, read_tools
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER
from hermes_xml.parsing import parse
from hermes_xml.parsing.turn.markdown import without_blocks

# Parts of calls that were torn off by a parser or a ceiling start a line; a mention in a sentence does not.
_TAGS = (CALL.open, f"{FUNCTION.stem}[= <]", f"{PARAMETER.stem}[= <]", CALL.close, FUNCTION.close, PARAMETER.close)
_TAG_AT_LINE_START = re.compile(rf"^[ \t]*({'|'.join(_TAGS)})", re.M)
_BROKEN_CALL_CODES = ("cut_call", "unreadable_call")
# With no tools the parser takes nothing for a call.
_STAND_IN_TOOLS = [{"name": "tool"}]


@dataclass(frozen=True)
class StrayCall:
    line: int
    excerpt: str
    drifted: bool
    tool: str | None = None


def find_call_markup(text: str, toolset: Toolset | None) -> StrayCall | None:
    """The first call, or piece of one, that is not just a mention or an example."""
    reply = parse(text, toolset or read_tools(_STAND_IN_TOOLS))
    tool = next((call.name for call in reply.calls), None)
    for problem in reply.problems:
        if problem.repaired or problem.code in _BROKEN_CALL_CODES:
            excerpt = text[problem.offset - problem.column + 1 :].strip().partition("\n")[0]
            return StrayCall(problem.line, excerpt, drifted=True, tool=tool or problem.tool)
    unfenced = without_blocks(text)
    if tag := _TAG_AT_LINE_START.search(unfenced):
        line = unfenced.count("\n", 0, tag.start()) + 1
        return StrayCall(line, unfenced[tag.start(1) :], drifted=not reply.calls, tool=tool)
    return StrayCall(1, text, drifted=False, tool=tool) if reply.calls else None
