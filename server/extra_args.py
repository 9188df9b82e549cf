"""What the plugin puts in a request's `SamplingParams.extra_args`, which is all of it that the engine sees."""

from typing import Any

from hermes_xml.protocol.xargs import CONTEXT_ID


def context_id(params: Any) -> str:
    """The id of the request's context, or an empty one. It begins with what our grammar covers."""
    found = (getattr(params, "extra_args", None) or {}).get(CONTEXT_ID)
    return found if isinstance(found, str) else ""


def has_our_grammar(params: Any) -> bool:
    return context_id(params).startswith(("turn:", "answer:")) and params.structured_outputs is not None


def is_masked_from_first_token(params: Any) -> bool:
    return has_our_grammar(params) and context_id(params).startswith("turn:")


def instruct(params: Any, key: str, value: str) -> None:
    """Tell the engine and the workers something about a request. It goes as bytes, which no client's JSON can hold."""
    params.extra_args = {**params.extra_args, key: value.encode()}  # a copy: it may be the request's `vllm_xargs`


def instruction(params: Any, key: str) -> str | None:
    value = (getattr(params, "extra_args", None) or {}).get(key)
    return value.decode() if isinstance(value, bytes) else None
