"""All that changes while one request is answered: its choices, how each ended, and the step that vLLM is sending."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from hermes_xml.server.reply.choice import ChoiceReader
from hermes_xml.server.reply.finished import ChoiceEnd, FinishedTurn
from hermes_xml.server.request.plan import Plan


class StreamStep(NamedTuple):
    """What the engine output that a stream is now sending stands for."""

    choice: int
    ending: ChoiceEnd | None
    delta: Any = None


class Reader:
    """One for each request that has a plan. The relay shows it the engine's outputs, and vLLM's routes ask it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.begin(plan.request_id, token_limit=None)

    def begin(self, request_id: str, token_limit: int | None) -> None:
        """The engine is about to run the request under this id."""
        self._request_id = request_id
        self._token_limit = token_limit
        self._choices: dict[int, ChoiceReader] = {}
        self._texts: defaultdict[int, list[str]] = defaultdict(list)
        self._tokens: Counter[int] = Counter()
        self.endings: list[ChoiceEnd] = []
        self.step: StreamStep | None = None

    def note(self, output: Any) -> ChoiceEnd | None:
        """Take in one output of the engine. If it is a choice's last, say how that ended."""
        self._texts[output.index].append(output.text)
        self._tokens[output.index] += len(output.token_ids)
        if not output.finish_reason:
            return None
        ending = ChoiceEnd(
            cut=output.finish_reason != "stop" or isinstance(output.stop_reason, str),
            index=output.index,
            text="".join(self._texts.pop(output.index)),
            finish_reason=output.finish_reason,
            tokens=self._tokens[output.index],
            token_limit=self._token_limit,
        )
        self.endings.append(ending)
        return ending

    def choice(self, index: int) -> ChoiceReader:
        """The reader of one of the engine's choices."""
        if index not in self._choices:
            self._choices[index] = self.loose_choice(streamed=self.plan.streamed)
        return self._choices[index]

    def loose_choice(self, *, streamed: bool) -> ChoiceReader:
        """A reader for text that did not come through the relay."""
        return ChoiceReader(self.plan, self._request_id, streamed=streamed)

    def read_whole(self, text: str, looks_cut: bool) -> FinishedTurn:
        """The next choice, as the routes ask for them in the engine's order. `looks_cut` counts only with no engine."""
        for ending in self.endings:
            if self.turn(ending.index) is None:
                return self.choice(ending.index).read_whole(text, ending)
        if turns := self.turns():  # a stream that vLLM reads again for its closing event
            return turns[-1]
        return self.loose_choice(streamed=False).read_whole(text, ChoiceEnd(cut=looks_cut, text=text))

    def turn(self, index: int) -> FinishedTurn | None:
        return self._choices[index].turn if index in self._choices else None

    def turns(self) -> list[FinishedTurn]:
        """The choices that have been read to their end."""
        return [turn for ending in self.endings if (turn := self.turn(ending.index))]
