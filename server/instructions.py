"""What the engine and the workers are told about a request.

Of all that the API server knows, they see only `SamplingParams.extra_args`.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import msgspec

from hermes_xml.protocol.xargs import CONTEXT_ID
from hermes_xml.server.vllm_types import Request

if TYPE_CHECKING:
    from vllm import SamplingParams

INSTRUCTIONS = "hermes_xml_instructions"
"""The key of `Instructions`. They go as bytes, which no client's JSON can hold."""

ReportLevel = Literal["nothing", "closes", "overrides", "every step"]
"""What the API server wants to hear. Each includes the ones before it. With `every step`, a step that had no override
says so. Then silence, after a fault anywhere on the way, shows as such.
"""


class Instructions(msgspec.Struct, frozen=True, kw_only=True):
    """All that the API server tells the engine and the workers about one request."""

    watches_turn: bool = False
    """The request's matcher is wrapped. So the mask, and not vLLM's sampler, enforces a thinking budget."""
    close_loops: bool = False
    close_at_limit: bool = False
    thinking_budget: int | None = None
    """For an `LLM` with no reasoning parser, where vLLM would refuse the request's own field."""
    has_placeholder: bool = False
    """The request's grammar allows everything, and is only there to make the engine ask for a mask."""
    report: ReportLevel = "nothing"
    answers_choice: int | None = None
    """The request is the second pass of this choice."""
    signatures: str | None = None
    """The request's tools, from which its drafts are to be corrected."""

    @property
    def reports_overrides(self) -> bool:
        return self.report in ("overrides", "every step")


def instruct(params: SamplingParams, **changes: object) -> None:
    """Change these of the request's `Instructions`."""
    encoded = msgspec.msgpack.encode(msgspec.structs.replace(instructions_of(params), **changes))
    params.extra_args = {**params.extra_args, INSTRUCTIONS: encoded}  # a copy: it may be the request's `vllm_xargs`


def instructions_of(params: SamplingParams) -> Instructions:
    encoded = _extra_arg(params, INSTRUCTIONS)
    return _decode(encoded) if isinstance(encoded, bytes) else _NO_INSTRUCTIONS


_NO_INSTRUCTIONS = Instructions()
_decode = lru_cache(maxsize=256)(msgspec.msgpack.Decoder(Instructions).decode)


def context_id(request: Request | SamplingParams) -> str:
    """The id of the request's context, or an empty one.

    It begins with what our grammar covers, since that must also pass through the JSON of `/render`.
    """
    found = _extra_arg(request, CONTEXT_ID)
    return found if isinstance(found, str) else ""


def has_our_grammar(params: SamplingParams) -> bool:
    return is_masked_from_first_token(params) or _has_scope(params, "answer")


def is_masked_from_first_token(params: SamplingParams) -> bool:
    return _has_scope(params, "turn") or instructions_of(params).has_placeholder


def _has_scope(params: SamplingParams, scope: str) -> bool:
    return context_id(params).startswith(f"{scope}:") and params.structured_outputs is not None


def _extra_arg(holder: Request | SamplingParams | None, key: str) -> object:
    """A request's `vllm_xargs` become its parameters' `extra_args`. A pooling request has neither."""
    field = "vllm_xargs" if hasattr(holder, "vllm_xargs") else "extra_args"
    return (getattr(holder, field, None) or {}).get(key)
