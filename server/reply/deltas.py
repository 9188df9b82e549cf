"""The parser's events as vLLM's messages."""

from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from hermes_xml.parsing import ArgumentFragment, CallBegin, Event, Reasoning, RefusedCall, Text
from hermes_xml.protocol.refused_call import SentCall
from hermes_xml.server.reply.finished import FinishedTurn
from hermes_xml.server.symbols import api_class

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
) -> list[Any]:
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


def merge(deltas: list[Any]) -> Any:
    """One delta, or None, for a caller that can take no more. The order between text and calls is lost."""
    if len(deltas) <= 1:
        return deltas[0] if deltas else None
    fields: dict[str, Any] = {}
    for delta in deltas:
        for name in delta.model_fields_set | delta.model_extra.keys():
            fields[name] = fields[name] + getattr(delta, name) if name in fields else getattr(delta, name)
    return DeltaMessage(**fields)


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
