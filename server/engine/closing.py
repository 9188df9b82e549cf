"""End a loop, and close reasoning that nears the token limit or has spent its thinking budget.

A `ClosingMatcher` takes the place of the request's matcher.
"""

from __future__ import annotations

from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import torch

from hermes_xml.grammar.format.tags import THINK
from hermes_xml.logits.closing_matcher import ClosingMatcher, log_fault
from hermes_xml.logits.watch import Limits, Spelling, TurnWatch
from hermes_xml.server.instructions import Instructions, instructions_of
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import GRAMMAR_MANAGER, XGRAMMAR_MODULE
from hermes_xml.server.vllm_types import Tokenizer
from hermes_xml.server.vocabulary import vocabulary_of

if TYPE_CHECKING:
    from vllm.config import VllmConfig
    from vllm.v1.request import Request
    from vllm.v1.structured_output.backend_xgrammar import XgrammarGrammar

_MATCHER = "hermes_xml_matcher"
_spellings: dict[Tokenizer, Spelling] = {}


@patch(
    f"{GRAMMAR_MANAGER}._create_grammar",
    takes=("request",),
    uses=(f"{XGRAMMAR_MODULE}:XgrammarGrammar.matcher", f"{XGRAMMAR_MODULE}:XgrammarGrammar.ctx"),
    stage="engine",
    vital=True,
    loss="loops and runaway reasoning are not ended, and a thinking budget is ignored",
)
def _wrap_matcher(create: Function) -> Function:
    @wraps(create)
    def create_grammar(*args: Any, **kwargs: Any) -> object:
        grammar = create(*args, **kwargs)
        # Beside the request, one version passes the manager and another the backend. Both know the model.
        arguments = (*args, *kwargs.values())
        request = next(each for each in arguments if hasattr(each, "sampling_params"))
        instructions = instructions_of(request.sampling_params)
        if not instructions.watches_turn:
            return grammar
        if instructions.has_placeholder:
            grammar.matcher = _AnyText()
        try:
            owner = next(each for each in arguments if hasattr(each, "vllm_config"))
            _watch_turn(grammar, request, instructions, owner.tokenizer, owner.vllm_config)
        except Exception as error:
            log_fault(error)
        return grammar

    return create_grammar


def closing_matcher_of(request: Request) -> ClosingMatcher | None:
    return getattr(request, _MATCHER, None)


def _watch_turn(
    grammar: XgrammarGrammar, request: Request, instructions: Instructions, tokenizer: Tokenizer, config: VllmConfig
) -> None:
    vocabulary, prompt = vocabulary_of(tokenizer), request.prompt_token_ids
    reasoning = vocabulary.reasoning_after(prompt)
    budget = instructions.thinking_budget
    if budget is None:  # It is read only here, as others' patches set it as late as in the engine.
        budget = request.sampling_params.thinking_token_budget
    spent = vocabulary.reasoning_in_prompt(prompt) if reasoning == "open" else 0
    room = config.model_config.max_model_len - request.num_prompt_tokens
    limits = Limits(
        close_loops=instructions.close_loops,
        max_tokens=min(request.max_tokens, room) if instructions.close_at_limit else None,
        thinking_budget=None if budget is None or budget < 0 else max(0, budget - spent),
    )
    if not (limits.close_loops or limits.deadline()):
        return
    if tokenizer not in _spellings:
        encode = partial(tokenizer.encode, add_special_tokens=False)
        pieces = grammar.ctx.tokenizer_info.decoded_vocab
        _spellings[tokenizer] = Spelling(pieces, encode, tokenizer.eos_token_id, _operators_closer(config))
    prompt_end = vocabulary.tail(prompt or (), count=1).encode()
    watch = TurnWatch(_spellings[tokenizer], limits, reasoning, prompt_end)
    grammar.matcher = ClosingMatcher(grammar.matcher, watch, reasoning)
    setattr(request, _MATCHER, grammar.matcher)


def _operators_closer(config: VllmConfig) -> str | None:
    """With `--reasoning-config`, an operator may put a sentence before the tag."""
    text = getattr(config.reasoning_config, "reasoning_end_str", None) or ""
    return text if THINK.close in text and text.strip() != THINK.close else None


class _AnyText:
    """A matcher that allows every token, special ones too, as if there were no mask."""

    def accept_token(self, _: object) -> bool:
        return True

    accept_string = accept_token

    def fill_next_token_bitmask(self, bitmask: torch.Tensor, row: int) -> None:
        bitmask[row] = -1

    def is_terminated(self) -> bool:
        return False

    def fork(self) -> _AnyText:
        return self

    def rollback(self, count: int = 0) -> None:
        """It has no state."""

    reset = rollback
