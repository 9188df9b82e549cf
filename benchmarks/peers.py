"""The three contenders of the parts benchmark behind one interface.

hermes-xml and stock vLLM are driven as vLLM 0.35's chat route drives them, with no server.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import llguidance
import llguidance.hf
import llguidance.numpy
import xgrammar
from tokenizers.decoders import DecodeStream
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.chat_completion.stream_processor import ChatStreamProcessor
from vllm.parser import ParserManager
from vllm.plugins import load_general_plugins
from vllm.tokenizers.hf import get_cached_tokenizer

from benchmarks.engines import encode, new_bitmask, new_compiler, tokenizer, vocabulary
from hermes_xml.cli.json_types import Json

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
    def __init__(self, level: str | None) -> None:
        """Our parser at `level`; with no level, `qwen3_coder` with its strictest grammar."""
        load_general_plugins()
        self.name = f"hermes-xml, {level}" if level else "stock"
        self._level = level
        self._tokenizer = get_cached_tokenizer(tokenizer())
        self._prompt = encode("<|im_start|>assistant\n<think>\n\n</think>\n\n")
        self._parser_class = ParserManager.get_parser(
            tool_parser_name="hermes_xml" if level else "qwen3_coder",
            enable_auto_tools=True,
            tokenizer=self._tokenizer,
            tool_strict_level=None if level else "parameter",
        )

    def request(self, tools: list[Json]) -> Any:
        return ChatCompletionRequest(
            model="none",
            messages=[{"role": "user", "content": "Go on."}],
            tools=json.loads(json.dumps(tools)),
            tool_choice="auto",
            stream=True,
            chat_template_kwargs={"enable_thinking": False},
            vllm_xargs={"hermes_xml_constrain": self._level} if self._level else None,
        )

    def build(self, request: Any) -> Any:
        parser = self._parser(request)
        parser.set_prompt_token_ids(self._prompt)
        return parser.adjust_request(request)

    def compile(self, grammar: Any) -> Any:
        spec = grammar.structured_outputs
        if spec.structural_tag:
            return new_compiler().compile_structural_tag(spec.structural_tag)
        return new_compiler().compile_grammar(spec.grammar)

    def kept_bytes(self, compiled: Any) -> int | None:
        return int(compiled.memory_size_bytes)

    def stepper(self, compiled: Any) -> Step:
        matcher, bitmask = xgrammar.GrammarMatcher(compiled), new_bitmask()

        def step(token: int) -> bool:
            matcher.fill_next_token_bitmask(bitmask)
            return bool(matcher.accept_token(token))

        return step

    def stream(self, request: Any, pieces: list[tuple[int, str]]) -> Iterator[Any]:
        """The deltas of a stream that brings one token at a time."""
        processor = ChatStreamProcessor(
            request, self._parser(request), enable_auto_tools=True, parser_cls=self._parser_class
        )
        for token, text in pieces:
            yield processor.step(text, [token], None, self._prompt)[0]
        yield processor.step("", [self._tokenizer.eos_token_id], "stop", self._prompt)[0]

    def _parser(self, request: Any) -> Any:
        options = {"model_config": None, "chat_template_kwargs": request.chat_template_kwargs}
        return self._parser_class(self._tokenizer, request.tools, **options)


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


def pieces_of(text: str) -> list[tuple[int, str]]:
    decoder = DecodeStream(skip_special_tokens=False)
    return [(token, decoder.step(tokenizer().backend_tokenizer, token) or "") for token in encode(text)]
