"""A response format beside tools, in two passes.

Prose may lead to a call or be the answer, and only its end shows which. A mask that forbade it would lose the call, and
one that demanded a call after it would invent one. So the model first writes freely. If it makes no call, it goes on
from its own words under the format.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing
from copy import copy
from functools import lru_cache
from typing import NamedTuple

import xgrammar
from vllm import CompletionOutput, RequestOutput, SamplingParams
from vllm.logprobs import Logprob
from vllm.sampling_params import StructuredOutputsParams
from vllm.utils.async_utils import merge_async_iterators

from hermes_xml.parsing import parse
from hermes_xml.protocol.routes import Json
from hermes_xml.server.api.context import RequestContext
from hermes_xml.server.api.plan import Plan
from hermes_xml.server.instructions import instruct
from hermes_xml.server.vllm_types import Results, Tokenizer

_GAP = "\n\n"
"""It takes the place of the first pass's stop token."""


class SecondPass(NamedTuple):
    """A request for the engine, which writes the answer of one choice."""

    choice: int
    prompt: Json
    params: SamplingParams
    first_logprob: float

    def add_to(self, result: RequestOutput, answer: RequestOutput) -> None:
        """Join this pass's `answer` to the whole `result` of the first."""
        (output,) = answer.outputs
        output.index = self.choice
        if output.cumulative_logprob is not None:
            output.cumulative_logprob += self.first_logprob
        result.add(answer, aggregate=True)


class FirstPass:
    """Follows a request's choices, and lists a second pass for each that ends with no call and no fitting answer."""

    def __init__(self, context: RequestContext, prompt: Json, params: SamplingParams, tokenizer: Tokenizer) -> None:
        self.second_passes: list[SecondPass] = []
        self._context, self._prompt, self._params, self._tokenizer = context, prompt, params, tokenizer
        self._texts: defaultdict[int, list[str]] = defaultdict(list)
        self._tokens: defaultdict[int, list[int]] = defaultdict(list)

    def note(self, result: RequestOutput) -> None:
        """Take in a result of the engine. In that, a choice that must go on loses its end."""
        for output in result.outputs:
            text = output.text.removesuffix(self._context.stop_text(output))
            self._texts[output.index].append(text)
            self._tokens[output.index] += output.token_ids
            has_ended = self._context.has_stopped_by_itself(output)
            if has_ended and _lacks_answer(self._context.plan, "".join(self._texts[output.index])):
                output.text = text
                self._go_on(output)
        result.finished = result.finished and not self.second_passes

    def _go_on(self, output: CompletionOutput) -> None:
        gap = self._tokenizer.encode(_GAP, add_special_tokens=False)[-1]
        tokens = [*self._tokens[output.index][:-1], gap]
        _replace_last_token(output, gap)
        self._context.choice(output.index).begin_answer_at(sum(map(len, self._texts[output.index])), len(tokens))
        has_room = len(tokens) < self._params.max_tokens
        output.finish_reason, output.stop_reason = None if has_room else "length", None
        if has_room:
            prompt = {**self._prompt, "prompt_token_ids": [*self._prompt["prompt_token_ids"], *tokens]}
            params = self._under_format(output.index, len(tokens))
            self.second_passes.append(SecondPass(output.index, prompt, params, output.cumulative_logprob or 0.0))

    def _under_format(self, choice: int, spent: int) -> SamplingParams:
        params = self._params.clone()
        params.structured_outputs = StructuredOutputsParams(grammar=self._context.plan.answer_format)
        params.n, params.max_tokens, params.min_tokens = 1, params.max_tokens - spent, 0
        params.seed = None if params.seed is None else params.seed + choice  # as vLLM seeds each choice
        params.thinking_token_budget = params.prompt_logprobs = None
        instruct(params, answers_choice=choice, thinking_budget=None, signatures=None)
        params.extra_args.pop("kv_transfer_params", None)  # What another server prefilled, the first pass has taken.
        return params


async def with_formatted_answers(
    first_pass: FirstPass, results: Results, generate: Callable[[SecondPass], Results], is_streamed: bool
) -> Results:
    """The results of all passes, as those of one request."""
    async with aclosing(results):
        async for result in results:
            if any(output.finish_reason for output in result.outputs):
                await asyncio.to_thread(first_pass.note, result)  # which parses the choice
            else:
                first_pass.note(result)
            if is_streamed or not first_pass.second_passes:
                yield result
    passes = first_pass.second_passes
    if not passes:
        return
    unfinished = len(passes)
    async with aclosing(merge_async_iterators(*map(generate, passes))) as answers:
        async for number, answer in answers:
            unfinished -= answer.finished
            if is_streamed:
                result = copy(result)
                result.outputs = []
            passes[number].add_to(result, answer)
            result.finished = not unfinished
            if is_streamed or result.finished:
                yield result


def _replace_last_token(output: CompletionOutput, token: int) -> None:
    """As a token that the mask forces, it is certain."""
    if output.logprobs:
        *kept, last = output.logprobs
        output.cumulative_logprob -= last[output.token_ids[-1]].logprob
        output.logprobs = type(output.logprobs)()  # a list, or vLLM's flat form
        output.logprobs.extend([*kept, {token: Logprob(0.0, rank=1, decoded_token=_GAP)}])
    output.token_ids = [*output.token_ids[:-1], token]


def _lacks_answer(plan: Plan, text: str) -> bool:
    reply = parse(text, plan.toolset, reasoning=plan.turn.reasoning)
    if reply.calls or reply.refused:
        return False
    matcher = xgrammar.GrammarMatcher(_compiled(plan.answer_format))
    return not (matcher.accept_string(reply.content.strip()) and matcher.is_completed())


@lru_cache(maxsize=32)
def _compiled(ebnf: str) -> xgrammar.CompiledGrammar:
    """With no vocabulary, as it only checks a text."""
    return xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(["a"]), max_threads=1).compile_grammar(ebnf)
