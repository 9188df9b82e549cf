"""All that the API server keeps for one request, and how each part of vLLM that handles the request finds it.

It is found by its id, which travels in `vllm_xargs` and so in the sampling parameters, and which no client can guess.
Only the HTTP connection comes another way, as it is there before the context is.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

from hermes_xml.grammar.schema.checking import CheckBudget
from hermes_xml.protocol.xargs import CONTEXT_ID
from hermes_xml.server.api.choice import ChoiceReader
from hermes_xml.server.api.plan import Plan
from hermes_xml.server.api.report import Reporter
from hermes_xml.server.api.turn import ChoiceEnd, FinishedTurn
from hermes_xml.server.instructions import context_id
from hermes_xml.server.vllm_types import Request

if TYPE_CHECKING:
    from vllm import CompletionOutput, SamplingParams


class Connection(NamedTuple):
    """What the HTTP layer lends to a request's context."""

    reporter: Reporter
    keep_alive: Callable[[], Awaitable[None]] | None = None
    user_agent: str = ""
    only_renders: bool = False
    """Another request, perhaps to another server, will generate from the prompt."""


current_connection: ContextVar[Connection | None] = ContextVar("hermes_xml_connection", default=None)
"""vLLM passes nothing from the HTTP layer to the renderer, and up to 0.28 /v1/messages drops `vllm_xargs`."""


class RequestContext:
    """One for each request that has a plan. The relay shows it the engine's outputs, and vLLM's routes ask it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.connection = current_connection.get() or Connection(Reporter())
        self._budget = CheckBudget()
        self.begin(plan.request_id, params=None, markers={})

    def attach_to(self, request: Request) -> None:
        # Nothing reads this. It keeps the context alive as long as the request, and never goes into JSON.
        request.__pydantic_private__ = {**(request.__pydantic_private__ or {}), "hermes_xml_context": self}
        new_id = f"{self.plan.mask_scope}:{uuid4().hex}"
        request.vllm_xargs = {**(request.vllm_xargs or {}), CONTEXT_ID: new_id}
        _by_id[new_id] = self

    def begin(self, request_id: str, params: SamplingParams | None, markers: Mapping[int, str]) -> None:
        """The engine is about to run the request under this id. `markers` are those of the `Vocabulary`."""
        self._markers = markers
        self._shows_stop_token = params is not None and params.include_stop_str_in_output
        self._request_id = request_id
        self._token_limit = params and params.max_tokens
        self._has_no_mask = params is not None and params.structured_outputs is None
        self._choices: dict[int, ChoiceReader] = {}
        self._texts: defaultdict[int, list[str]] = defaultdict(list)
        self._tokens: Counter[int] = Counter()
        self._handed_over = 0
        self.endings: list[ChoiceEnd] = []

    def note(self, output: CompletionOutput) -> ChoiceEnd | None:
        """Take in one output of the engine. If it is a choice's last, say how that ended."""
        self._texts[output.index].append(output.text)
        self._tokens[output.index] += len(output.token_ids)
        if self._has_no_mask:  # so there is nothing to watch
            self.choice(output.index).watched_tokens = self._tokens[output.index]
        if self.plan.options.refuse_steered:
            self.choice(output.index).require_watched(self._tokens[output.index])
        if not output.finish_reason:
            return None
        ending = ChoiceEnd(
            cut=not self.has_stopped_by_itself(output),
            stop_text=self.stop_text(output),
            index=output.index,
            text="".join(self._texts.pop(output.index)),
            finish_reason=output.finish_reason,
            tokens=self._tokens[output.index],
            token_limit=self._token_limit,
        )
        self.endings.append(ending)
        return ending

    def has_stopped_by_itself(self, output: CompletionOutput) -> bool:
        """vLLM says `stop` for a client's stop string too, and for any word among its `stop_token_ids`."""
        return output.finish_reason == "stop" and (output.stop_reason is None or output.stop_reason in self._markers)

    def stop_text(self, output: CompletionOutput) -> str:
        """The model's stop token, where the output may end with its text and that must not be read as prose."""
        is_parsed = self.plan.toolset is not None or self.plan.is_offline
        if is_parsed and self._shows_stop_token and self.has_stopped_by_itself(output):
            return self._markers.get(output.token_ids[-1], "")
        return ""

    def choice(self, index: int) -> ChoiceReader:
        """The reader of one of the engine's choices."""
        if index not in self._choices:
            self._choices[index] = self._reader(self.plan.streamed)
        return self._choices[index]

    def loose_choice(self, *, streamed: bool) -> ChoiceReader:
        """A reader for text that did not come through the relay, and so came with no overrides."""
        reader = self._reader(streamed)
        reader.require_watched(1)
        return reader

    def _reader(self, streamed: bool) -> ChoiceReader:
        reporter, user_agent = self.connection.reporter, self.connection.user_agent
        return ChoiceReader(self.plan, self._request_id, reporter, self._budget, user_agent, streamed=streamed)

    def read_whole(self, text: str, looks_cut: bool) -> FinishedTurn:
        """The next choice, as the routes ask for them in the engine's order. `looks_cut` counts only with no engine."""
        if not self.endings:
            return self.loose_choice(streamed=False).read_whole(text, ChoiceEnd(cut=looks_cut, text=text))
        # Past the last choice, vLLM is reading a stream again for its closing event.
        ending = self.endings[min(self._handed_over, len(self.endings) - 1)]
        self._handed_over += 1
        return self.turn(ending.index) or self.choice(ending.index).read_whole(text, ending)

    def turn(self, index: int) -> FinishedTurn | None:
        return self._choices[index].turn if index in self._choices else None

    def turns(self) -> list[FinishedTurn]:
        """The choices that have been read to their end."""
        return [turn for ending in self.endings if (turn := self.turn(ending.index))]


_by_id: WeakValueDictionary[str, RequestContext] = WeakValueDictionary()


def context_of(request: Request | SamplingParams) -> RequestContext | None:
    return context_by_id(context_id(request))


def context_by_id(wanted: str) -> RequestContext | None:
    return _by_id.get(wanted)
