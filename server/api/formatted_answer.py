"""A response format beside tools, in two passes.

Prose may lead to a call or be the answer, and only its end shows which. A mask that forbade it would lose the call, and
one that demanded a call after it would invent one. So the model first writes freely. If it makes no call, it goes on
from its own words under the format.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from copy import copy
from functools import lru_cache
from typing import Any

import xgrammar
from vllm.sampling_params import StructuredOutputsParams

from hermes_xml.parsing import parse
from hermes_xml.server.context import RequestContext
from hermes_xml.server.extra_args import instruct, instruction, without_instructions
from hermes_xml.server.overrides import REPORT
from hermes_xml.server.reasoning.api import close_masked_turn
from hermes_xml.server.request.plan import Plan

Results = AsyncGenerator[Any, None]
GoOn = Callable[[list[int], Any], Results]
"""Generates again, from the prompt and these tokens after it, with these sampling parameters."""


async def with_formatted_answer(context: RequestContext, results: Results, params: Any, go_on: GoOn) -> Results:
    """The results of both passes, as those of one request with one choice."""
    texts: list[str] = []
    tokens: list[int] = []
    async with aclosing(results):
        async for result in results:
            (output,) = result.outputs
            texts.append(output.text)
            tokens += output.token_ids
            if output.finish_reason == "stop" and await asyncio.to_thread(_lacks_answer, context.plan, "".join(texts)):
                break
            yield result
        else:
            return
    context.choice(0).begin_answer_at(sum(map(len, texts)))
    result.finished, output.finish_reason, output.stop_reason = False, None, None
    if len(tokens) >= params.max_tokens:
        result.finished, output.finish_reason = True, "length"
    if context.plan.streamed or result.finished:
        yield result
    if result.finished:
        return
    async with aclosing(go_on(tokens[:-1], _under_format(params, context.plan, len(tokens)))) as answers:
        async for answer in answers:
            joined = copy(result)
            if context.plan.streamed:
                joined.outputs, joined.finished = answer.outputs, answer.finished
            else:
                joined.add(answer, aggregate=True)
            yield joined


def _lacks_answer(plan: Plan, text: str) -> bool:
    reply = parse(text, plan.toolset, reasoning=plan.turn.reasoning)
    if reply.calls or reply.refused:
        return False
    matcher = xgrammar.GrammarMatcher(_compiled(plan.answer_format))
    return not (matcher.accept_string(reply.content.strip()) and matcher.is_completed())


@lru_cache(maxsize=32)
def _compiled(ebnf: str) -> Any:
    """With no vocabulary, as it only checks a text."""
    return xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(["a"]), max_threads=1).compile_grammar(ebnf)


def _under_format(first: Any, plan: Plan, spent: int) -> Any:
    params = first.clone()
    params.structured_outputs = StructuredOutputsParams(grammar=plan.answer_format)
    params.extra_args = without_instructions(first)
    close_masked_turn(params, plan.options)
    if instruction(first, REPORT) is not None:
        instruct(params, REPORT, "")  # Only the end of a loop: to be led into the format is no override.
    params.max_tokens, params.min_tokens = first.max_tokens - spent, 0
    params.thinking_token_budget = params.prompt_logprobs = None
    return params
