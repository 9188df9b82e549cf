"""How the parts of vLLM that handle one request find its reader.

They share nothing but the request, so the reader rides on it. The engine and its client see only the sampling
parameters. Those carry a ticket, which no API client can guess, and which also says what our grammar covers.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from uuid import uuid4
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    from hermes_xml.server.reply.reader import Reader

TICKET = "hermes_xml_ticket"

_PRIVATE_KEY = "hermes_xml_reader"
_readers: WeakValueDictionary[str, Reader] = WeakValueDictionary()


def attach(request: Any, reader: Reader) -> None:
    # Private attributes survive `model_copy`, and neither come from JSON nor go into it.
    request.__pydantic_private__ = {**(request.__pydantic_private__ or {}), _PRIVATE_KEY: reader}
    ticket = f"{reader.plan.mask_scope}:{uuid4().hex}"
    request.vllm_xargs = {**(request.vllm_xargs or {}), TICKET: ticket}
    _readers[ticket] = reader


def reader_of(request: Any) -> Reader | None:
    private = request.__pydantic_private__
    return private.get(_PRIVATE_KEY) if private else None


def reader_with(ticket: str) -> Reader | None:
    return _readers.get(ticket)


def ticket_of(params: Any) -> str:
    """The ticket in a request's sampling parameters, or an empty one."""
    ticket = (getattr(params, "extra_args", None) or {}).get(TICKET)
    return ticket if isinstance(ticket, str) else ""


def has_our_grammar(params: Any) -> bool:
    return ticket_of(params).startswith(("turn:", "answer:")) and params.structured_outputs is not None


def is_masked_from_first_token(params: Any) -> bool:
    return has_our_grammar(params) and ticket_of(params).startswith("turn:")


def instruct(params: Any, key: str, value: str) -> None:
    """Tell the engine and the workers something about a request. It goes as bytes, which no client's JSON can hold."""
    params.extra_args = {**params.extra_args, key: value.encode()}  # a copy: it may be the request's `vllm_xargs`


def instruction(params: Any, key: str) -> str | None:
    value = (getattr(params, "extra_args", None) or {}).get(key)
    return value.decode() if isinstance(value, bytes) else None
