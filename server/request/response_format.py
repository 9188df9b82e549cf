"""A `response_format` beside tools. vLLM takes one grammar a request, so the answer's becomes a branch of ours."""

import json
from functools import lru_cache
from typing import Any

from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.v1.structured_output.backend_xgrammar import validate_xgrammar_grammar
from vllm.v1.structured_output.utils import grammar_is_likely_lark
from xgrammar import Grammar, StructuralTagItem

from hermes_xml.logits.mask import to_ebnf

_KINDS = ("json", "json_object", "regex", "choice", "grammar", "structural_tag")


def take_response_format(request: Any, any_whitespace: bool) -> str | None:
    """Remove the client's own constraint from the request, and return it as EBNF."""
    constraint = _constraint_of(request)
    request.structured_outputs = None
    if getattr(request, "response_format", None) is not None:
        request.response_format = None
    if getattr(getattr(request, "text", None), "format", None) is not None:
        request.text = request.text.model_copy(update={"format": None})
    return _lower(json.dumps(constraint), any_whitespace) if constraint else None


def has_response_format(request: Any) -> bool:
    return bool(_constraint_of(request))


def _constraint_of(request: Any) -> dict[str, Any]:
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


def _grammar(params: Any, any_whitespace: bool) -> Grammar:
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
