"""A choice's turn: how it ended, what we read in it, and its calls and deltas as vLLM's messages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from hermes_xml.parsing import ArgumentFragment, CallBegin, Event, Override, Reasoning, RefusedCall, Reply, Text
from hermes_xml.protocol.refused_call import SentCall
from hermes_xml.protocol.routes import Json
from hermes_xml.server.api.metrics import Ending
from hermes_xml.server.api.plan import Plan
from hermes_xml.server.symbols import api_class
from hermes_xml.server.vllm_types import Delta


@dataclass(frozen=True, kw_only=True)
class ChoiceEnd:
    """How one choice ended. A caller that drives the parser classes with no engine leaves the rest unknown."""

    cut: bool
    """Something other than the model's own stop token ended it. A stop string is a cut."""
    stop_text: str = ""
    """That token's text, if the client has asked to see it."""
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


DeltaMessage = api_class("DeltaMessage")
DeltaToolCall = api_class("DeltaToolCall")
DeltaFunctionCall = api_class("DeltaFunctionCall")
FunctionCall = api_class("FunctionCall")


def new_call_id() -> str:
    return f"call_{uuid4().hex[:24]}"


def function_calls(turn: FinishedTurn) -> list[Any]:
    calls = {call.index: SentCall(turn.call_ids[call.index], call.name, call.arguments) for call in turn.reply.calls}
    return [FunctionCall(**call._asdict()) for _, call in sorted({**calls, **turn.refusals}.items())]


def deltas_of(
    events: list[Event], show_reasoning: bool, call_ids: Mapping[int, str], refusals: Mapping[int, SentCall]
) -> list[Delta]:
    """Each delta holds one thing: reasoning, text, or a piece of one call."""
    runs: list[tuple[Event, list[str]]] = []
    for event in events:
        if isinstance(event, CallBegin):
            runs.append((event, []))
        elif isinstance(event, RefusedCall) and (sent := refusals.get(event.index)):
            runs.append((CallBegin(event.index, sent.name), [sent.arguments]))
        elif isinstance(event, ArgumentFragment | Text | Reasoning):
            if runs and _continues(runs[-1][0], event):
                runs[-1][1].append(event.text)
            elif event.text and (show_reasoning or not isinstance(event, Reasoning)):
                runs.append((event, [event.text]))
    return [_delta(first, "".join(texts), call_ids) for first, texts in runs]


def merge(deltas: list[Delta]) -> Delta | None:
    """One delta, or None, for a caller that can take no more. The order between text and calls is lost."""
    if len(deltas) <= 1:
        return deltas[0] if deltas else None
    fields: Json = {}
    for delta in deltas:
        for name in delta.model_fields_set | delta.model_extra.keys():
            fields[name] = fields[name] + getattr(delta, name) if name in fields else getattr(delta, name)
    merged: Delta = DeltaMessage(**fields)
    return merged


def _continues(first: Event, event: ArgumentFragment | Text | Reasoning) -> bool:
    if isinstance(event, ArgumentFragment):
        return isinstance(first, CallBegin | ArgumentFragment) and first.index == event.index
    return type(first) is type(event)


def _delta(first: Event, text: str, call_ids: Mapping[int, str]) -> Any:
    if isinstance(first, ArgumentFragment):
        return DeltaMessage(tool_calls=[DeltaToolCall(index=first.index, function=DeltaFunctionCall(arguments=text))])
    if isinstance(first, CallBegin):
        function = DeltaFunctionCall(name=first.name, arguments=text)
        return DeltaMessage(
            tool_calls=[DeltaToolCall(index=first.index, id=call_ids[first.index], type="function", function=function)]
        )
    return DeltaMessage(reasoning=text) if isinstance(first, Reasoning) else DeltaMessage(content=text)
