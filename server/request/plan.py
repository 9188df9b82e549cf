"""All that is decided about one request before the engine runs it."""

from dataclasses import dataclass, replace
from typing import Literal

from hermes_xml.grammar import ReasoningState, Toolset, Turn
from hermes_xml.protocol.options import Options
from hermes_xml.protocol.repeats import CallKey

Splitter = Literal["plugin", "vllm", "nobody"]
"""Who splits the reasoning from the answer: our parser; a reasoning parser with other tags; or, with none, nobody."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What to mask, and how to read and send the output."""

    toolset: Toolset | None
    """None when nothing is a call: no tools, or `tool_choice="none"`."""
    turn: Turn
    options: Options
    request_id: str
    splitter: Splitter
    show_reasoning: bool
    streamed: bool
    send_every_step: bool
    """A step with nothing to say still sends an empty delta."""
    refuse_undeclared: bool = False
    """`allowed_tools` has left out some of the client's tools."""
    next_in_cycle: frozenset[CallKey] = frozenset()
    """The calls with which this turn would go on round a cycle in the history."""
    answer_format: str | None = None
    """EBNF for the answer, where a second pass writes that."""
    formats_after_reasoning: bool = False
    """The turn's only grammar is its response format, which we put after the reasoning."""
    any_whitespace: bool = True
    """A JSON answer may be spaced freely, unless the server has `disable_any_whitespace`."""
    lists_forced_tokens: bool = False
    """The client gets the token ids, and so must learn which of them the mask chose."""
    is_offline: bool = False
    """An `LLM` may have no reasoning parser. So even with no tools, a budget and a format are ours to place."""
    left_out: tuple[str, ...] = ()
    """What the client sent and the model got only a note for."""

    @property
    def masked(self) -> bool:
        return self.toolset is not None and self.turn.level != "off"

    @property
    def sees_reasoning(self) -> bool:
        """Whether our grammar and parser get the output from its first token."""
        return self.splitter != "vllm"

    @property
    def mask_scope(self) -> Literal["turn", "answer", "nothing"]:
        if not (self.masked or self.formats_after_reasoning):
            return "nothing"
        return "turn" if self.sees_reasoning else "answer"

    def starting(self, reasoning: ReasoningState) -> "Plan":
        """This plan, once it is known where the prompt leaves the model."""
        return replace(self, turn=replace(self.turn, reasoning=reasoning)) if self.sees_reasoning else self
