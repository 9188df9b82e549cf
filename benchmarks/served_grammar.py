"""A request's grammar as a server with no setting builds it. One put together by hand can miss the slow rules."""

from collections.abc import Iterable
from dataclasses import replace

from hermes_xml.grammar import Level, ReasoningState, Toolset, Turn
from hermes_xml.logits import Mask, build_mask
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.tools import ToolChoice

_DEFAULTS = Options()


def served_turn(
    level: Level = _DEFAULTS.level,
    *,
    reasoning: ReasoningState = "closed",
    required: bool = False,
    parallel: bool = True,
) -> Turn:
    turn = replace(_DEFAULTS, level=level).turn(ToolChoice([], required=required), parallel=parallel)
    return replace(turn, reasoning=reasoning)


def served_mask(toolset: Toolset, turn: Turn, special_tokens: Iterable[str] = ()) -> Mask:
    """`special_tokens` is for an engine that shows them to the grammar. Usually it hides them."""
    return build_mask(toolset, turn, special_tokens=special_tokens, cost_limit=_DEFAULTS.cost_limit)
