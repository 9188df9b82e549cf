"""The three contenders of the parts benchmark behind one interface."""

import json
from collections.abc import Callable
from typing import Any, Protocol

import llguidance
import llguidance.hf
import llguidance.numpy
import xgrammar

from benchmarks.chat_route import ChatRoute
from benchmarks.engines import encode, new_bitmask, tokenizer, vocabulary
from hermes_xml.cli.json_types import Json
from hermes_xml.grammar import Level

Step = Callable[[int], bool]
"""Fill the mask, then accept a token. False if the grammar refuses it."""


class Peer(Protocol):
    name: str

    def request(self, tools: list[Json]) -> Any: ...
    def build(self, request: Any) -> Any: ...
    def compile(self, grammar: Any) -> Any: ...
    def kept_bytes(self, compiled: Any) -> int | None: ...
    def stepper(self, compiled: Any) -> Step: ...


class VllmPeer:
    def __init__(self, level: Level | None) -> None:
        """Our parser at `level`; with no level, `qwen3_coder` with its strictest grammar."""
        self.name = f"hermes-xml, {level}" if level else "stock"
        self.route = ChatRoute(tokenizer(), stock=level is None, level=level or "schema")

    def request(self, tools: list[Json]) -> Any:
        return self.route.request(tools)

    def build(self, request: Any) -> Any:
        return self.route.adjust(request)

    def compile(self, grammar: Any) -> Any:
        return self.route.compile(grammar)

    def kept_bytes(self, compiled: Any) -> int | None:
        return int(compiled.memory_size_bytes)

    def stepper(self, compiled: Any) -> Step:
        matcher, bitmask = xgrammar.GrammarMatcher(compiled), new_bitmask()

        def step(token: int) -> bool:
            matcher.fill_next_token_bitmask(bitmask)
            return bool(matcher.accept_token(token))

        return step


class LlguidancePeer:
    """It has no grammar for this format, so this is a plain one: closed names, typed values, keys in any order.

    It asks less than the others do: required keys are not checked, and nor are a raw string's bounds.
    """

    name = "llguidance"

    def __init__(self) -> None:
        self._tokenizer = llguidance.hf.from_tokenizer(tokenizer())

    def request(self, tools: list[Json]) -> Any:
        return tools

    def build(self, request: Any) -> Any:
        functions = []
        for tool in request:
            properties = (tool["function"].get("parameters") or {}).get("properties") or {}
            keys = [
                f"{json.dumps(f'<parameter={key}>' + chr(10))} {_value(schema)}" for key, schema in properties.items()
            ]
            functions.append(json.dumps(tool["function"]["name"] + ">\n") + (f" ({' | '.join(keys)})*" if keys else ""))
        opener, closer = (f"<[{encode(tag)[0]}]>" for tag in ("<tool_call>", "</tool_call>"))
        return (
            f'start: TEXT ({opener} "\\n<function=" function "</function>\\n" {closer} TEXT)*\n'
            f"function: {' | '.join(functions)}\n"
            'raw[lazy]: TEXT "\\n</parameter>\\n"\n'
            "TEXT: /(.|\\n)*/\n"
        )

    def compile(self, grammar: Any) -> Any:
        matcher = llguidance.LLMatcher(self._tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher

    def kept_bytes(self, compiled: Any) -> int | None:
        return None

    def stepper(self, compiled: Any) -> Step:
        matcher, bitmask = compiled.deep_copy(), llguidance.numpy.allocate_token_bitmask(1, vocabulary().vocab_size)

        def step(token: int) -> bool:
            llguidance.numpy.fill_next_token_bitmask(matcher, bitmask)
            return bool(matcher.consume_token(token))

        return step


def _value(schema: Any) -> str:
    if not isinstance(schema, dict) or (schema.get("type", "string") == "string" and "enum" not in schema):
        return "raw"
    if schema.get("type") == "string":
        value = f"({' | '.join(json.dumps(str(choice)) for choice in schema['enum'])})"
    else:
        value = f"%json {json.dumps({**schema, 'x-guidance': {'lenient': True}})}"
    return f'{value} "\\n</parameter>\\n"'
