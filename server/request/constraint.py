"""Put a plan's grammar on its request. A ValueError here is the client's 400."""

import json
import time
from functools import lru_cache
from typing import Any

import xgrammar
from vllm.sampling_params import StructuredOutputsParams

from hermes_xml.grammar import Toolset
from hermes_xml.logits import Mask, build_mask
from hermes_xml.logits.mask import after_reasoning
from hermes_xml.server import features, metrics
from hermes_xml.server.request.plan import Plan
from hermes_xml.server.request.response_format import take_response_format
from hermes_xml.server.request.toolset_report import report_toolset
from hermes_xml.server.vocabulary import Vocabulary


def constrain(request: Any, plan: Plan, vocabulary: Vocabulary) -> None:
    """It is slow for a new toolset, and safe to run in a thread."""
    if vocabulary.has_special_tags:
        _keep_special_tokens_in_text(request)
    if plan.masked and plan.toolset:
        mask = _build(plan.toolset, plan, vocabulary, take_response_format(request, plan.any_whitespace))
        report_toolset(plan.toolset, mask.relaxed)
        _set_grammar(request, mask.ebnf, plan, vocabulary)
    elif plan.toolset:
        report_toolset(plan.toolset, ())
    if plan.formats_after_reasoning and (answer := take_response_format(request, plan.any_whitespace)):
        _set_grammar(request, after_reasoning(answer), plan, vocabulary)


def _set_grammar(request: Any, ebnf: str, plan: Plan, vocabulary: Vocabulary) -> None:
    if vocabulary.has_special_tags:
        # vLLM may hide special tokens from a plain grammar, but never from a structural tag.
        tag = {"type": "structural_tag", "format": {"type": "grammar", "grammar": ebnf}}
        request.structured_outputs = StructuredOutputsParams(structural_tag=json.dumps(tag))
    else:
        request.structured_outputs = StructuredOutputsParams(grammar=ebnf)
    if plan.sees_reasoning and hasattr(request, "_grammar_from_parser"):
        # vLLM's own way to ask for a mask from the first token. `/render` passes it on to the server that generates.
        request._grammar_from_parser = True


def _keep_special_tokens_in_text(request: Any) -> None:
    request.skip_special_tokens = False
    if "spaces_between_special_tokens" in type(request).model_fields:
        request.spaces_between_special_tokens = False


def _build(toolset: Toolset, plan: Plan, vocabulary: Vocabulary, answer: str | None) -> Mask:
    start = time.perf_counter()
    turn = plan.turn
    hidden = features.hides_special_tokens(in_structural_tag=vocabulary.has_special_tags)
    mask = build_mask(
        toolset,
        turn,
        answer=None if turn.must_call else answer,
        special_tokens=() if hidden else vocabulary.marker_stems,
        cost_limit=plan.options.cost_limit,
    )
    _check(mask.ebnf)
    metrics.CACHE.labels("hit" if mask.cached else "miss").inc()
    if not mask.cached:
        metrics.BUILD_SECONDS.observe(time.perf_counter() - start)
    return mask


@lru_cache(maxsize=32)
def _check(ebnf: str) -> None:
    """Do once what vLLM would do on its event loop for each request. A grammar that fails later can kill an engine."""
    try:
        xgrammar.Grammar.from_ebnf(ebnf)
    except RuntimeError as error:
        raise ValueError(f"xgrammar cannot read the grammar for these tools: {error!s:.300}") from error
