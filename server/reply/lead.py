"""Beside a response format, the content must fit that format. Prose that leads to a call or the answer is reasoning."""

from collections.abc import Iterator

from hermes_xml.parsing import CallBegin, Event, Problem, Reasoning, RefusedCall, Text


class Lead:
    """Holds the first pass's prose until it is known whether that is the answer."""

    def __init__(self) -> None:
        self._held: list[str] = []
        self._has_call = False

    def pass_on(self, events: list[Event]) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Text):
                self._held.append(event.text)
            self._has_call |= isinstance(event, CallBegin | RefusedCall)
            if self._has_call and self._held:
                yield Reasoning(self._take())
            if not isinstance(event, Text):
                yield event

    def end(self, last_events: list[Event], answer_follows: bool) -> list[Event]:
        events = list(self.pass_on(last_events))
        if not answer_follows:
            return [*events, Text(self._take())]
        return [*(event for event in events if not _says_empty(event)), Reasoning(self._take())]

    def _take(self) -> str:
        text = "".join(self._held).strip()
        self._held.clear()
        return text


def _says_empty(event: Event) -> bool:
    return isinstance(event, Problem) and event.code == "empty_turn"
