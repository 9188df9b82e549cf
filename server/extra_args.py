"""What the plugin puts in a request's `SamplingParams.extra_args`, which is all of it that the engine sees."""

from typing import Any

from hermes_xml.protocol.xargs import CONTEXT_ID

PLACEHOLDER = "hermes_xml_placeholder"
"""An instruction: the request's grammar allows everything, and is only there to make the engine ask for a mask."""


def context_id(params: Any) -> str:
    """The id of the request's context, or an empty one. It begins with what our grammar covers."""
    found = (getattr(params, "extra_args", None) or {}).get(CONTEXT_ID)
    return found if isinstance(found, str) else ""


def has_our_grammar(params: Any) -> bool:
    return is_masked_from_first_token(params) or _has_scope(params, "answer")


def is_masked_from_first_token(params: Any) -> bool:
    return _has_scope(params, "turn") or instruction(params, PLACEHOLDER) is not None


def _has_scope(params: Any, scope: str) -> bool:
    return context_id(params).startswith(f"{scope}:") and params.structured_outputs is not None


def instruct(params: Any, key: str, value: str) -> None:
    """Tell the engine and the workers something about a request. It goes as bytes, which no client's JSON can hold."""
    params.extra_args = {**params.extra_args, key: value.encode()}  # a copy: it may be the request's `vllm_xargs`


def instruction(params: Any, key: str) -> str | None:
    value = (getattr(params, "extra_args", None) or {}).get(key)
    return value.decode() if isinstance(value, bytes) else None


def without_instructions(params: Any) -> dict[str, Any]:
    return {key: value for key, value in params.extra_args.items() if not isinstance(value, bytes)}
