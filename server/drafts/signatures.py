"""The names, keys and listed values of a request's tools, as one string that can travel to the engine's process."""

import json
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from cachetools import LRUCache, cached

from hermes_xml.grammar import Toolset, Turn
from hermes_xml.grammar.format.markup import is_encodable, why_unwritable
from hermes_xml.grammar.schema.shapes import Constant, Shape
from hermes_xml.grammar.schema.signature import Signature

_CACHED_TOOLSETS = 32
# Each step at the start of a value looks through its members.
_MAX_MEMBERS = 256


class Parameter(NamedTuple):
    required: bool
    members: list[str]
    """All the values that it can have, if they are a few lines of text."""


Parameters = Mapping[str, Parameter]
Signatures = Mapping[str, Parameters]
"""The tools that a turn may call, with their keys in the declared order."""


@cached(LRUCache(_CACHED_TOOLSETS), key=lambda toolset, turn: (toolset.digest, turn.tool), lock=threading.Lock())
def encode_signatures(toolset: Toolset, turn: Turn) -> str:
    callable_tools = [each for each in toolset.signatures.values() if turn.tool in (None, each.name)]
    return json.dumps({each.name: _parameters(each) for each in callable_tools}, separators=(",", ":"))


@lru_cache(maxsize=_CACHED_TOOLSETS)
def decode_signatures(text: str) -> Signatures:
    return {name: {key: Parameter(*row) for key, row in keys.items()} for name, keys in json.loads(text).items()}


def _parameters(signature: Signature) -> Parameters:
    parameters: dict[str, Parameter] = {}
    for form in signature.forms:
        for key in form.properties:
            if key not in parameters and not why_unwritable(key):
                required = all(key in each.required for each in signature.forms)
                parameters[key] = Parameter(required, _members(signature.shapes_of(key)))
    return parameters


def _members(shapes: list[Shape]) -> list[str]:
    """A model that means null leaves the key out. Booleans have two spellings, so neither is certain."""
    options = [option for shape in shapes for option in shape.options if option != Constant(None)]
    texts = [option.value for option in options if isinstance(option, Constant) and isinstance(option.value, str)]
    are_lines = all(is_encodable(text) and "\n" not in text for text in texts)
    return list(dict.fromkeys(texts)) if are_lines and len(texts) == len(options) <= _MAX_MEMBERS else []
