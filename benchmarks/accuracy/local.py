"""Greedy replies from a model in this process."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from benchmarks.accuracy.decoders import decoder_for
from benchmarks.accuracy.grading import Attempt, Setup, Trial
from benchmarks.accuracy.packed_model import Context, PackedModel, Tokens
from benchmarks.accuracy.questions import after_examples, examples
from benchmarks.accuracy.rankings import Rankings
from benchmarks.bfcl import Task
from hermes_xml.cli.errors import CommandError

_TASKS_AT_ONCE = 48
_TOKENS_IN_A_PASS = 512
_FIRST_DEPTH = 32


class _Generation:
    """One task's reply under one setup, as far as the known rankings take it."""

    def __init__(self, tokenizer: Any, task: Task, setup: Setup, prompt: Tokens, max_tokens: int) -> None:
        self.setup, self.tokens = setup, prompt
        self._tokenizer, self._decoder = tokenizer, decoder_for(tokenizer, task, setup)
        self._start, self._max_tokens, self._stopped = len(prompt), max_tokens, False

    @property
    def finished(self) -> bool:
        return self._stopped or len(self.tokens) - self._start == self._max_tokens

    def attempt(self) -> Attempt:
        text = self._tokenizer.decode(self.tokens[self._start :], skip_special_tokens=True)
        return self._decoder.read(self.tokens, text, cut=not self._stopped)

    def advance(self, rankings: Rankings) -> None:
        while not self.finished and (ranking := rankings.after(self.tokens)):
            token = self._decoder.choose(self.tokens, ranking)
            if token is None:  # The mask forbids all that is known, so the model must rank more.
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

    def __init__(self, folder: str, cache: Path, max_tokens: int, drifted: bool = False) -> None:
        self._folder, self._max_tokens, self._drifted = folder, max_tokens, drifted
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._prefix_text = self._tokenizer.apply_chat_template(examples(drifted), tokenize=False)
        self._prefix = self._encode(self._prefix_text)
        self._rankings = Rankings(cache, str(Path(folder).resolve()), self._prefix)

    def trials(self, tasks: Sequence[Task], setups: Sequence[Setup]) -> Iterator[Trial]:
        """In the order in which they finish."""
        queue, active = list(reversed(tasks)), list[_Work]()
        while queue or active:
            while queue and len(active) < _TASKS_AT_ONCE:
                active.append(self._begin(queue.pop(), setups))
            contexts = []
            for work in list(active):
                for generation in work.generations:
                    generation.advance(self._rankings)
                if waiting := work.next_contexts():
                    contexts += waiting
                else:
                    active.remove(work)
                    yield work.task, {each.setup: each.attempt() for each in work.generations}
            for batch in _batches(contexts):
                self._rank(batch)

    def _begin(self, task: Task, setups: Sequence[Setup]) -> _Work:
        messages = after_examples(task, self._drifted)
        text = self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        if not text.startswith(self._prefix_text):
            raise CommandError("this model's template rewrites earlier turns: serve the model, and give the URL")
        prompt = self._encode(text.removeprefix(self._prefix_text))
        return _Work(task, [_Generation(self._tokenizer, task, setup, prompt, self._max_tokens) for setup in setups])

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
