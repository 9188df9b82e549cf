"""The parser's events as vLLM's messages: one choice's output, whole or streamed."""

from typing import Any
from uuid import uuid4

from hermes_xml.parsing import ArgumentFragment, CallBegin, CallEnd, Parser, Problem, Reasoning, Reply, Text, parse
from hermes_xml.parsing.events import Event
from hermes_xml.server import compat
from hermes_xml.server.plan import PROBLEMS_FIELD, Plan
from hermes_xml.server.report import report_turn

DeltaMessage = compat.protocol("DeltaMessage")
DeltaToolCall = compat.protocol("DeltaToolCall")
DeltaFunctionCall = compat.protocol("DeltaFunctionCall")
FunctionCall = compat.protocol("FunctionCall")


def was_cut(output: Any) -> bool:
    """Whether anything but the model's own stop token ended this engine output. A stop string is a cut."""
    return output.finish_reason != "stop" or isinstance(output.stop_reason, str)


def read_whole(plan: Plan, text: str, cut: bool) -> Reply:
    return parse(text, plan.toolset, reasoning=plan.turn.reasoning, cut=cut, split_reasoning=plan.split_reasoning)


def function_calls(reply: Reply) -> list[Any]:
    return [FunctionCall(id=_call_id(), name=call.name, arguments=call.arguments) for call in reply.calls]


class DeltaStream:
    """Each delta that it returns holds one thing: reasoning, text, or a piece of one call."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._parser = Parser(
            plan.toolset,
            reasoning=plan.turn.reasoning,
            whole_calls=plan.options.whole_calls,
            split_reasoning=plan.split_reasoning,
        )
        self._calls: list[CallEnd] = []
        self._problems: list[Problem] = []
        self.called = False
        self.told: list[dict[str, Any]] = []

    def feed(self, text: str) -> list[Any]:
        deltas = self._deltas(self._parser.feed(text))
        return [DeltaMessage()] if not deltas and self._plan.send_every_step else deltas

    def finish(self, text: str, cut: bool) -> list[Any]:
        deltas = self._deltas([*self._parser.feed(text), *self._parser.finish(cut=cut)]) or [DeltaMessage()]
        self.told = report_turn(self._plan, self._calls, self._problems)
        if self.told:
            # Sent once, at the end: clients' accumulators cannot add to a list that they do not know.
            setattr(deltas[-1], PROBLEMS_FIELD, self.told)
        return deltas

    def _deltas(self, events: list[Event]) -> list[Any]:
        runs: list[tuple[Event, list[str]]] = []
        for event in events:
            if isinstance(event, ArgumentFragment | Text | Reasoning):
                if runs and _continues(runs[-1][0], event):
                    runs[-1][1].append(event.text)
                elif event.text and (self._plan.show_reasoning or not isinstance(event, Reasoning)):
                    runs.append((event, [event.text]))
            elif isinstance(event, CallBegin):
                self.called = True
                runs.append((event, []))
            elif isinstance(event, CallEnd):
                self._calls.append(event)
            else:
                self._problems.append(event)
        return [_delta(first, "".join(texts)) for first, texts in runs]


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


def _delta(first: Event, text: str) -> Any:
    if isinstance(first, ArgumentFragment):
        return DeltaMessage(tool_calls=[DeltaToolCall(index=first.index, function=DeltaFunctionCall(arguments=text))])
    if isinstance(first, CallBegin):
        function = DeltaFunctionCall(name=first.name, arguments=text)
        return DeltaMessage(
            tool_calls=[DeltaToolCall(index=first.index, id=_call_id(), type="function", function=function)]
        )
    return DeltaMessage(reasoning=text) if isinstance(first, Reasoning) else DeltaMessage(content=text)


def _call_id() -> str:
    return f"call_{uuid4().hex[:24]}"
