"""Put a plan's grammar on its request. A ValueError here is the client's 400."""

import json
import time
from collections.abc import Sequence
from functools import lru_cache
from threading import Lock

import xgrammar
from cachetools import LRUCache
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.v1.structured_output.backend_xgrammar import validate_xgrammar_grammar
from vllm.v1.structured_output.utils import grammar_is_likely_lark
from xgrammar import Grammar, StructuralTagItem

from hermes_xml.grammar import Relaxed, Toolset
from hermes_xml.grammar.rules.schema_location import OVER_BUDGET
from hermes_xml.logits import Mask, build_mask
from hermes_xml.logits.mask import after_reasoning, to_ebnf
from hermes_xml.protocol.routes import Json
from hermes_xml.server.api import metrics
from hermes_xml.server.api.plan import Plan
from hermes_xml.server.log import listing, literal, logger
from hermes_xml.server.patch import is_patched
from hermes_xml.server.symbols import filters_special_tokens
from hermes_xml.server.vllm_types import Request
from hermes_xml.server.vocabulary import Vocabulary


def constrain(request: Request, plan: Plan, vocabulary: Vocabulary) -> None:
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
        _set_grammar(request, after_reasoning(answer) if plan.turn.reasoning == "open" else answer, plan, vocabulary)


def _set_grammar(request: Request, ebnf: str, plan: Plan, vocabulary: Vocabulary) -> None:
    if vocabulary.has_special_tags:
        # vLLM may hide special tokens from a plain grammar, but never from a structural tag.
        tag = {"type": "structural_tag", "format": {"type": "grammar", "grammar": ebnf}}
        request.structured_outputs = StructuredOutputsParams(structural_tag=json.dumps(tag))
    else:
        request.structured_outputs = StructuredOutputsParams(grammar=ebnf)
    if plan.sees_reasoning and hasattr(request, "_grammar_from_parser"):
        # vLLM's own way to ask for a mask from the first token. `/render` passes it on to the server that generates.
        # Not every version or route has it, so `activation.py` asks in the engine too.
        request._grammar_from_parser = True


def _keep_special_tokens_in_text(request: Request) -> None:
    request.skip_special_tokens = False
    if "spaces_between_special_tokens" in type(request).model_fields:
        request.spaces_between_special_tokens = False


def _build(toolset: Toolset, plan: Plan, vocabulary: Vocabulary, answer: str | None) -> Mask:
    start = time.perf_counter()
    turn = plan.turn
    hidden = _hides_special_tokens(in_structural_tag=vocabulary.has_special_tags)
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


def _hides_special_tokens(*, in_structural_tag: bool) -> bool:
    """Whether the engine keeps special tokens from a grammar, which would else match them as text."""
    return not in_structural_tag if filters_special_tokens() else is_patched("hidden special tokens")


@lru_cache(maxsize=32)
def _check(ebnf: str) -> None:
    """Do once what vLLM would do on its event loop for each request. A grammar that fails later can kill an engine."""
    try:
        xgrammar.Grammar.from_ebnf(ebnf)
    except RuntimeError as error:
        raise ValueError(f"xgrammar cannot read the grammar for these tools: {error!s:.300}") from error


_KINDS = ("json", "json_object", "regex", "choice", "grammar", "structural_tag")


def take_response_format(request: Request, any_whitespace: bool) -> str | None:
    """Remove the client's own constraint from the request, and return it as EBNF. vLLM takes one grammar only."""
    constraint = _constraint_of(request)
    request.structured_outputs = None
    if getattr(request, "response_format", None) is not None:
        request.response_format = None
    if getattr(getattr(request, "text", None), "format", None) is not None:
        request.text = request.text.model_copy(update={"format": None})
    return _lower(json.dumps(constraint), any_whitespace) if constraint else None


def has_response_format(request: Request) -> bool:
    return bool(_constraint_of(request))


def _constraint_of(request: Request) -> Json:
    chat_format = getattr(request, "response_format", None)
    wanted = chat_format or getattr(getattr(request, "text", None), "format", None)
    kind = getattr(wanted, "type", "text")
    if kind == "json_object":
        return {"json_object": True}
    if wanted is not None and kind == "json_schema":
        schema = wanted.json_schema.json_schema if chat_format else wanted.schema_
        return {"json_object": True} if schema is None else {"json": schema}
    if wanted is not None and kind == "structural_tag":
        return {"structural_tag": wanted.model_dump_json(by_alias=True)}
    return {kind: value for kind in _KINDS if (value := getattr(request.structured_outputs, kind, None)) is not None}


@lru_cache(maxsize=32)
def _lower(constraint: str, any_whitespace: bool) -> str:
    try:
        params = SamplingParams(structured_outputs=StructuredOutputsParams(**json.loads(constraint)))
        validate_xgrammar_grammar(params)  # also rewrites a choice as a grammar
        return to_ebnf(_grammar(params.structured_outputs, any_whitespace))
    except Exception as error:  # vLLM and xgrammar raise many types, and each is a fault of the request
        raise ValueError(
            f"the response format cannot be enforced beside tools or hidden reasoning: {error!s:.300}"
        ) from error


def _grammar(params: StructuredOutputsParams, any_whitespace: bool) -> Grammar:
    if params.json_object or params.json is not None:
        schema = '{"type": "object", "additionalProperties": true}' if params.json_object else params.json
        separators = None if any_whitespace else (",", ":")  # as vLLM has them
        return Grammar.from_json_schema(schema, any_whitespace=any_whitespace, separators=separators)
    if params.regex is not None:
        return Grammar.from_regex(params.regex)
    if params.grammar is not None:
        return (Grammar.from_lark if grammar_is_likely_lark(params.grammar) else Grammar.from_ebnf)(params.grammar)
    tag = json.loads(params.structural_tag)
    if "structures" not in tag:
        return Grammar.from_structural_tag(params.structural_tag)
    items = [
        StructuralTagItem(begin=s["begin"], schema=json.dumps(s["schema"]), end=s["end"]) for s in tag["structures"]
    ]
    return Grammar.from_structural_tag(items, tag["triggers"])


_seen: LRUCache[object, None] = LRUCache(1024)
_seen_lock = Lock()


def report_toolset(toolset: Toolset, relaxed: Sequence[Relaxed]) -> None:
    if not (relaxed or toolset.skipped) or not _is_new((toolset.digest, hash(tuple(relaxed)))):
        return
    if toolset.skipped:
        tools = [f"{literal(tool.name)} ({_escaped(tool.reason)})" for tool in toolset.skipped]
        logger.warning("hermes-xml: tools left out: %s", listing(tools))
    for entry in relaxed:
        metrics.RELAXED.labels(entry.keyword).inc()
    if costly := [entry for entry in relaxed if entry.keyword == OVER_BUDGET]:
        logger.warning(
            "hermes-xml: tools too costly to mask in full: %s. Send fewer tools, mark the ones that matter as strict, "
            "or set HERMES_XML_COST_LIMIT=0.",
            listing([f"{literal(entry.tool)} ({_escaped(entry.reason)})" for entry in costly]),
        )
    if keywords := [_describe(entry) for entry in relaxed if entry.keyword != OVER_BUDGET]:
        # No warning: the parser still checks these, and no setting would change it.
        logger.info("hermes-xml: keywords that the mask does not enforce: %s", listing(keywords))


def _is_new(key: object) -> bool:
    with _seen_lock:
        new = key not in _seen
        _seen[key] = None
    return new


def _describe(entry: Relaxed) -> str:
    return f"{entry.keyword} at {literal(entry.path)} of {literal(entry.tool)} ({_escaped(entry.reason)})"


def _escaped(text: str) -> str:
    return literal(text)[1:-1]
