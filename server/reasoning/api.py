"""In the API server: ask the engine to close a request's reasoning."""

import json
from typing import Any

from vllm.sampling_params import StructuredOutputsParams

from hermes_xml.protocol.options import Options
from hermes_xml.server.extra_args import instruct, is_masked_from_first_token

_ANY_TEXT = json.dumps({"type": "structural_tag", "format": {"type": "any_text"}})


def close_masked_turn(params: Any, options: Options) -> None:
    wants_length = params.ignore_eos or params.min_tokens > 0  # as a benchmark does
    instruct(params, closes_reasoning=True)
    if not wants_length:
        instruct(params, close_loops=options.close_loops, close_at_limit=options.close_at_limit)


def close_unmasked_turn(params: Any) -> None:
    """At the level `off` a budget must stay out of the arguments too. Under vLLM's own mask there can be none."""
    if params.thinking_token_budget is None:
        return
    if params.structured_outputs is None:
        params.structured_outputs = StructuredOutputsParams(structural_tag=_ANY_TEXT)
        instruct(params, has_placeholder=True)
    if is_masked_from_first_token(params):
        instruct(params, closes_reasoning=True)
