"""A choice that has ended: what the engine says of it, and what we read in it."""

from collections.abc import Mapping
from dataclasses import dataclass

from hermes_xml.parsing import Override, Reply
from hermes_xml.protocol.refused_call import SentCall
from hermes_xml.server.metrics import Ending
from hermes_xml.server.request.plan import Plan


@dataclass(frozen=True, kw_only=True)
class ChoiceEnd:
    """How one choice ended. A caller that drives the parser classes with no engine leaves the rest unknown."""

    cut: bool
    """Something other than the model's own stop token ended it. A stop string is a cut."""
    index: int = 0
    text: str = ""
    """The whole raw output, reasoning included."""
    finish_reason: str | None = None
    tokens: int | None = None
    token_limit: int | None = None


@dataclass(frozen=True, kw_only=True)
class FinishedTurn:
    """All that is known of one choice, for the reply, the log and the metrics."""

    plan: Plan
    request_id: str
    ending: ChoiceEnd
    overrides: tuple[Override, ...]
    forced_token_indices: list[int] | None
    """Of the tokens that the mask chose in the model's place. None if that was not watched for."""
    reply: Reply
    call_ids: Mapping[int, str]
    """By the calls' `index`."""
    refusals: Mapping[int, SentCall]
    """Likewise, each refused call as the client gets it."""

    @property
    def kind_of_ending(self) -> Ending:
        """A stop string outside a call is the client's own wish, and so no cut."""
        codes = {problem.code for problem in self.reply.problems}
        if self.ending.finish_reason == "error":
            return "error"
        if codes & {"cut_call", "value_loop", "call_cycle"}:
            return "cut_in_call"
        if self.ending.finish_reason == "length":
            return "cut_in_reasoning" if "empty_turn" in codes else "cut_in_answer"
        if "empty_turn" in codes:
            return "empty"
        return "call" if self.reply.calls or self.reply.refused else "answer"

    def finish_reason(self, route: object) -> str | None:
        """`tool_calls` hides no `length`, and no stop string in a call. For a named tool, chat has `stop`."""
        named_in_chat = self.plan.turn.tool is not None and not hasattr(route, "create_messages")
        has_call = self.reply.calls or (self.refusals and not self.ending.cut)
        if has_call and self.ending.finish_reason == "stop" and not named_in_chat:
            return "tool_calls"
        return self.ending.finish_reason
