"""Follow one request's tokens, and say how its markup can go on. No step's cost grows with the output."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from cachetools import LRUCache, cached

from hermes_xml.grammar import Toolset, Turn
from hermes_xml.grammar.format.markup import MAX_NAME_LENGTH, is_encodable, why_unwritable
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER, Element
from hermes_xml.grammar.schema.shapes import Constant, Shape
from hermes_xml.grammar.schema.signature import Signature
from hermes_xml.server.drafts import Correction, Tokens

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


# No line of markup is longer, so this much of a line's end is all that is kept.
_KEPT_CHARS = 2 * MAX_NAME_LENGTH


class Stage(Enum):
    """What the current line is."""

    TEXT = auto()
    NAME = auto()
    KEY = auto()
    VALUE_START = auto()
    VALUE = auto()
    CALL_END = auto()


@dataclass(frozen=True)
class Position:
    """How far an output has come. This is no parser: it knows only the strict form, and a mistake costs a draft."""

    signatures: Signatures
    stage: Stage = Stage.TEXT
    line: str = ""
    tool: str = ""
    key: str = ""
    given: frozenset[str] = frozenset()
    """The tool's keys that this call has had."""

    @property
    def is_free_text(self) -> bool:
        """The line need not be markup, even if it begins so."""
        return self.stage in (Stage.TEXT, Stage.VALUE)

    def after(self, text: str) -> "Position":
        position = self
        *ends, rest = text.split("\n")
        for end in ends:
            position = replace(position._after_line(position.line + end), line="")
        return replace(position, line=(position.line + rest)[-_KEPT_CHARS:])

    def line_endings(self) -> list[str]:
        """The ways to finish the current line as markup, the likeliest first."""
        begun = self.line
        return [line[len(begun) :] for line in self._lines() if line.startswith(begun) and line != begun]

    def _after_line(self, line: str) -> "Position":
        in_value = self.stage in (Stage.VALUE_START, Stage.VALUE)
        if line == CALL.close:
            return replace(self, stage=Stage.TEXT)
        if (in_value or self.stage is Stage.KEY) and (key := _name_in(line, PARAMETER)):
            given = self.given | {key} if key in self._parameters else self.given
            return replace(self, stage=Stage.VALUE_START, key=key, given=given)
        if in_value:
            return replace(self, stage=Stage.KEY if line == PARAMETER.close else Stage.VALUE)
        if line.endswith(CALL.open):
            return replace(self, stage=Stage.NAME)
        if name := _name_in(line, FUNCTION):
            return replace(self, stage=Stage.KEY, tool=name, given=frozenset())
        if line == FUNCTION.close and self.stage is Stage.KEY:
            return replace(self, stage=Stage.CALL_END)
        return replace(self, stage=Stage.TEXT) if line else self

    def _lines(self) -> list[str]:
        match self.stage:
            case Stage.TEXT:
                return [f"{CALL.open}\n"]
            case Stage.NAME:
                return [f"{FUNCTION.opener(name)}\n" for name in self.signatures]
            case Stage.KEY:
                return self._key_lines()
            case Stage.VALUE_START:
                parameter = self._parameters.get(self.key)
                return [f"{member}\n" for member in parameter.members] if parameter else []
            case Stage.VALUE:
                return [f"{PARAMETER.close}\n"]
            case Stage.CALL_END:
                return [CALL.close]

    def _key_lines(self) -> list[str]:
        """The missing required keys, or else the call's end, and then the other keys."""
        if self.tool not in self.signatures:
            return []
        missing = {key: parameter for key, parameter in self._parameters.items() if key not in self.given}
        required = [f"{PARAMETER.opener(key)}\n" for key in missing if missing[key].required]
        optional = [f"{PARAMETER.opener(key)}\n" for key in missing if not missing[key].required]
        return (required or [f"{FUNCTION.close}\n"]) + optional

    @property
    def _parameters(self) -> Parameters:
        return self.signatures.get(self.tool, {})


def _name_in(line: str, element: Element) -> str:
    """The name, if the line is an opener of `element`."""
    if line.startswith(element.open) and line.endswith(">"):
        return line[len(element.open) : -1]
    return ""


_CACHED_PIECES = 65_536
# SentencePiece adds a space to the start of a text and drops one from the start of a decoding. So a piece is converted
# behind an anchor. It takes two, as "\n" merges with a line break and "a" with a letter.
_ANCHORS = ("", "\n", "a")


class PieceTokenizer:
    """One for an engine. The `encode` that it is given must add no special tokens, and `decode` must skip none."""

    def __init__(self, encode: Callable[[str], list[int]], decode: Callable[[list[int]], str]) -> None:
        self._encode_whole, self._decode_whole = encode, decode
        self._anchor_tokens = {anchor: list(encode(anchor)) for anchor in _ANCHORS}
        self._lead = decode(self._anchor_tokens["a"])
        self.decode = lru_cache(_CACHED_PIECES)(self._decode)
        self.encode = lru_cache(_CACHED_PIECES)(self._encode)

    def _decode(self, tokens: Tokens) -> str:
        """What `tokens` add to an output."""
        return self._decode_whole([*self._anchor_tokens["a"], *tokens])[len(self._lead) :]

    def _encode(self, text: str) -> Tokens:
        """Tokens that add `text` to an output, or none if the tokenizer cannot write it."""
        for anchor, lead in self._anchor_tokens.items():
            tokens = tuple(self._encode_whole(anchor + text))[len(lead) :]
            if self._decode(tokens) == text:
                return tokens
        return ()


# Where the markup forks more widely, as among many tools, the drafts stand until the model has narrowed it down.
MAX_CONTINUATIONS = 32
_BROKEN_CHARACTER = "\N{REPLACEMENT CHARACTER}"
_MAX_CHARACTER_BYTES = 4


class Corrector:
    def __init__(self, tokenizer: PieceTokenizer, signatures: str, prompt_length: int) -> None:
        self.length = prompt_length
        self._tokenizer = tokenizer
        self._position = Position(decode_signatures(signatures))
        self._unfinished: Tokens = ()

    def extend(self, tokens: Sequence[int]) -> None:
        """Take the output's next tokens. Those that end inside a character wait for the rest of it."""
        self.length += len(tokens)
        text = ""
        for token in tokens:
            self._unfinished += (token,)
            piece = self._tokenizer.decode(self._unfinished)
            if not piece.endswith(_BROKEN_CHARACTER) or len(self._unfinished) == _MAX_CHARACTER_BYTES:
                self._unfinished = ()
                text += piece
        self._position = self._position.after(text)

    def correction(self, limit: int) -> Correction | None:
        """For the next `limit` tokens: those in flight, and then the drafts."""
        position = self._position
        if self._unfinished:
            return None
        continuations = self._continuations(position, limit, MAX_CONTINUATIONS)
        if not any(continuations):
            return None
        # In free text, all of the tag must be there but the token that ends its line.
        min_match = len(self._tokenizer.encode(position.line_endings()[0])) - 1 if position.is_free_text else 0
        return Correction(self.length, tuple(dict.fromkeys(continuations)), min_match)

    def _continuations(self, position: Position, limit: int, room: int) -> list[Tokens]:
        """At most `room` of them, of up to `limit` tokens each."""
        endings = position.line_endings() if limit > 0 else []
        if not 0 < len(endings) <= room:
            return [()]
        continuations: list[Tokens] = []
        for ending in endings:
            tokens = self._tokenizer.encode(ending)
            left = limit - len(tokens) if tokens else 0
            rests = self._continuations(position.after(ending), left, room // len(endings))
            continuations += [(tokens + rest)[:limit] for rest in rests]
        return continuations
