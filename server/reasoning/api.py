"""In the API server: ask the engine to close a request's reasoning."""

import json
from typing import Any

from vllm.sampling_params import StructuredOutputsParams

from hermes_xml.protocol.options import Options
from hermes_xml.server.extra_args import PLACEHOLDER, instruct
from hermes_xml.server.reasoning import AT_LIMIT, CLOSE, LOOPS

_ANY_TEXT = json.dumps({"type": "structural_tag", "format": {"type": "any_text"}})


def close_masked_turn(params: Any, options: Options) -> None:
    wants_length = params.ignore_eos or params.min_tokens > 0  # as a benchmark does
    switches = {} if wants_length else {LOOPS: options.close_loops, AT_LIMIT: options.close_at_limit}
    instruct(params, CLOSE, " ".join(word for word, is_on in switches.items() if is_on))


def close_unmasked_turn(params: Any) -> None:
    """At the level `off` a budget must stay out of the arguments too. Beside a response format there can be none."""
    if params.thinking_token_budget is None or params.structured_outputs is not None:
        return
    params.structured_outputs = StructuredOutputsParams(structural_tag=_ANY_TEXT)
    instruct(params, PLACEHOLDER, "")
    instruct(params, CLOSE, "")
