"""A choice that has ended: what the engine says of it, and what we read in it."""

from dataclasses import dataclass

from hermes_xml.parsing import Override, Reply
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
    reply: Reply

    def finish_reason(self, route: object) -> str | None:
        """`tool_calls` needs a whole call, and never hides `length`. For a named tool, OpenAI's chat API has `stop`."""
        named_in_chat = self.plan.turn.tool is not None and not hasattr(route, "create_messages")
        if self.reply.calls and self.ending.finish_reason == "stop" and not named_in_chat:
            return "tool_calls"
        return self.ending.finish_reason
