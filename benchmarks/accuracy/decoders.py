"""Each row's mask and parser: ours at a level, or stock vLLM's with its grammar or without."""

from functools import lru_cache
from typing import Any, Protocol

import torch
import xgrammar

from benchmarks.accuracy.grading import Attempt, Setup
from benchmarks.accuracy.packed_model import Tokens
from benchmarks.bfcl import Task
from benchmarks.served_grammar import served_turn
from hermes_xml.grammar import Level, read_tools
from hermes_xml.logits import ToolCallLogitsProcessor
from hermes_xml.parsing import parse

_UNRANKED = -1e9


class Decoder(Protocol):
    """Decodes one reply greedily, and reads it."""

    def choose(self, tokens: Tokens, ranking: list[int]) -> int | None:
        """The best of `ranking` that may follow `tokens`, which is then taken. None if the mask forbids them all."""

    def read(self, tokens: Tokens, text: str, cut: bool) -> Attempt: ...


def decoder_for(tokenizer: Any, task: Task, setup: Setup) -> Decoder:
    match setup:
        case "stock" | "stock_function" | "stock_parameter":
            return _Stock(_stock_route(tokenizer, is_strict=setup == "stock_parameter"), task, masked=setup != "stock")
    return _Ours(tokenizer, task, setup)


class _Ours:
    def __init__(self, tokenizer: Any, task: Task, level: Level) -> None:
        self._toolset = read_tools(task.tools)
        self._processor = ToolCallLogitsProcessor(tokenizer, self._toolset, served_turn(level, parallel=False))
        self._width = len(tokenizer)

    def choose(self, tokens: Tokens, ranking: list[int]) -> int | None:
        scores = torch.full((1, self._width), _UNRANKED)
        scores[0, ranking] = -torch.arange(len(ranking), dtype=scores.dtype)
        token = int(self._processor(torch.tensor([tokens]), scores).argmax())
        return token if token in ranking else None

    def read(self, tokens: Tokens, text: str, cut: bool) -> Attempt:
        reply = parse(text, self._toolset, cut=cut, max_calls=1, overrides=self._processor.overrides(tokens))
        calls = [(call.name, call.arguments) for call in reply.calls]
        return Attempt(calls, [problem.code for problem in reply.problems], text)


class _Stock:
    def __init__(self, route: Any, task: Task, masked: bool) -> None:
        self._route = route
        # To hold a turn to one call, vLLM turns its grammar on, at the level `function`.
        self._request = route.adjust(route.request(task.tools).model_copy(update={"parallel_tool_calls": not masked}))
        self._matcher = xgrammar.GrammarMatcher(route.compile(self._request)) if masked else None

    def choose(self, tokens: Tokens, ranking: list[int]) -> int | None:
        return next((token for token in ranking if self._matcher is None or self._matcher.accept_token(token)), None)

    def read(self, tokens: Tokens, text: str, cut: bool) -> Attempt:
        return Attempt(self._route.read_whole(self._request, text, "length" if cut else "stop").calls, [], text)


@lru_cache(maxsize=2)
def _stock_route(tokenizer: Any, is_strict: bool) -> Any:
    from benchmarks.chat_route import ChatRoute  # Only these rows need vLLM.

    return ChatRoute(tokenizer, stock=True, level="schema" if is_strict else "off")
