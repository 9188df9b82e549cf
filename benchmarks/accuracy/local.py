"""Greedy replies from a model in this process, under `ToolCallLogitsProcessor`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from benchmarks.accuracy.grading import Attempt, Trial
from benchmarks.accuracy.packed_model import Context, PackedModel, Tokens
from benchmarks.accuracy.questions import after_examples, examples
from benchmarks.accuracy.rankings import Rankings
from benchmarks.bfcl import Task
from hermes_xml.cli.errors import CommandError
from hermes_xml.grammar import Level, Turn, read_tools
from hermes_xml.logits import ToolCallLogitsProcessor
from hermes_xml.parsing import parse

_TASKS_AT_ONCE = 48
_TOKENS_IN_A_PASS = 512
_FIRST_DEPTH = 32
_UNRANKED = -1e9


class _Generation:
    """One task's reply at one level, as far as the known rankings take it."""

    def __init__(self, tokenizer: Any, task: Task, level: Level, prompt: Tokens, max_tokens: int) -> None:
        self.level, self.tokens = level, prompt
        self._tokenizer, self._toolset = tokenizer, read_tools(task.tools)
        self._processor = ToolCallLogitsProcessor(tokenizer, self._toolset, Turn(level=level, max_calls=1))
        self._width = len(tokenizer)
        self._start, self._max_tokens, self._stopped = len(prompt), max_tokens, False

    @property
    def finished(self) -> bool:
        return self._stopped or len(self.tokens) - self._start == self._max_tokens

    def attempt(self) -> Attempt:
        text = self._tokenizer.decode(self.tokens[self._start :], skip_special_tokens=True)
        overrides = self._processor.overrides(self.tokens)
        reply = parse(text, self._toolset, cut=not self._stopped, max_calls=1, overrides=overrides)
        calls = [(call.name, call.arguments) for call in reply.calls]
        return Attempt(calls, [problem.code for problem in reply.problems], text)

    def advance(self, rankings: Rankings) -> None:
        while not self.finished and (ranking := rankings.after(self.tokens)):
            scores = torch.full((1, self._width), _UNRANKED)
            scores[0, ranking] = -torch.arange(len(ranking), dtype=scores.dtype)
            token = int(self._processor(torch.tensor([self.tokens]), scores).argmax())
            if token not in ranking:  # The mask forbids all that is known, so the model must rank more.
                return
            self.tokens += (token,)
            self._stopped = token == self._tokenizer.eos_token_id


class _Work:
    """A task's generations, and the model's contexts for those that are under way."""

    def __init__(self, task: Task, generations: list[_Generation]) -> None:
        self.task, self.generations = task, generations
        self._contexts = [Context(())]

    def next_contexts(self) -> list[Context]:
        """One for each different text that waits for the model."""
        waiting = dict.fromkeys(each.tokens for each in self.generations if not each.finished)
        branches = ([context.branch(tokens) for context in self._contexts] for tokens in waiting)
        self._contexts = [max(choices, key=lambda context: context.computed) for choices in branches]
        return self._contexts


class LocalModel:
    """Answers tasks after the examples. The weights are loaded only if a step is not in the cache."""

    def __init__(self, folder: str, cache: Path, max_tokens: int) -> None:
        self._folder, self._max_tokens = folder, max_tokens
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._prefix_text = self._tokenizer.apply_chat_template(examples(), tokenize=False)
        self._prefix = self._encode(self._prefix_text)
        self._rankings = Rankings(cache, str(Path(folder).resolve()), self._prefix)

    def trials(self, tasks: Sequence[Task], levels: Sequence[Level]) -> Iterator[Trial]:
        """In the order in which they finish."""
        queue, active = list(reversed(tasks)), list[_Work]()
        while queue or active:
            while queue and len(active) < _TASKS_AT_ONCE:
                active.append(self._begin(queue.pop(), levels))
            contexts = []
            for work in list(active):
                for generation in work.generations:
                    generation.advance(self._rankings)
                if waiting := work.next_contexts():
                    contexts += waiting
                else:
                    active.remove(work)
                    yield work.task, {each.level: each.attempt() for each in work.generations}
            for batch in _batches(contexts):
                self._rank(batch)

    def _begin(self, task: Task, levels: Sequence[Level]) -> _Work:
        text = self._tokenizer.apply_chat_template(after_examples(task), tokenize=False, add_generation_prompt=True)
        if not text.startswith(self._prefix_text):
            raise CommandError("this model's template rewrites earlier turns: serve the model, and give the URL")
        prompt = self._encode(text.removeprefix(self._prefix_text))
        return _Work(task, [_Generation(self._tokenizer, task, level, prompt, self._max_tokens) for level in levels])

    def _rank(self, contexts: list[Context]) -> None:
        for context, logits in zip(contexts, self._model.read(contexts)[:, : len(self._tokenizer)], strict=True):
            depth = len(logits) if self._rankings.after(context.tokens) else _FIRST_DEPTH
            self._rankings.add(context.tokens, logits.topk(depth).indices.tolist())

    @cached_property
    def _model(self) -> PackedModel:
        return PackedModel(self._folder, self._prefix)

    def _encode(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False))


def _batches(contexts: list[Context]) -> Iterator[list[Context]]:
    batch: list[Context] = []
    for context in contexts:
        batch.append(context)
        if sum(len(each.pending) for each in batch) >= _TOKENS_IN_A_PASS:
            yield batch
            batch = []
    if batch:
        yield batch
