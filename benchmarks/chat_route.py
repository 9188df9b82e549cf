"""Drive our tool parser, or stock vLLM's, as vLLM 0.35's chat route and engine do, with no server."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import xgrammar
from tokenizers.decoders import DecodeStream
from vllm.entrypoints.openai.chat_completion.message_assembly import assemble_chat_message_fields
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.chat_completion.stream_processor import ChatStreamProcessor
from vllm.parser import ParserManager
from vllm.plugins import load_general_plugins
from vllm.tokenizers.hf import get_cached_tokenizer
from vllm.v1.structured_output.backend_xgrammar import XgrammarBackend

from hermes_xml.cli.json_types import Json
from hermes_xml.grammar import Level
from hermes_xml.grammar.format.tags import THINK

Pieces = list[tuple[int, str]]
"""Tokens, each with the text that the detokenizer gives for it."""


def pieces_of(tokenizer: Any, text: str) -> Pieces:
    decoder, tokens = DecodeStream(skip_special_tokens=False), tokenizer.encode(text, add_special_tokens=False)
    return [(token, decoder.step(tokenizer.backend_tokenizer, token) or "") for token in tokens]


@dataclass
class Message:
    """What a client receives. A call is its name, and its arguments as text."""

    content: str = ""
    calls: list[tuple[str, str]] = field(default_factory=list)


class ChatRoute:
    """Stock is `qwen3_coder`. Unless the level is `off`, it has the grammar of its `--tool-strict-level`."""

    def __init__(
        self, tokenizer: Any, *, stock: bool, level: Level, thinking: bool = False, strict_level: str = "parameter"
    ) -> None:
        load_general_plugins()
        self.tokenizer = get_cached_tokenizer(tokenizer)
        self._level, self._thinking = level, thinking
        reasoning_parser, tool_parser = ("qwen3", "qwen3_coder") if stock else ("hermes_xml", "hermes_xml")
        self._parser_class = ParserManager.get_parser(
            tool_parser_name=tool_parser,
            reasoning_parser_name=reasoning_parser if thinking else None,
            enable_auto_tools=True,
            tokenizer=self.tokenizer,
            tool_strict_level=strict_level if stock and level != "off" else None,
        )
        no_thought = "" if thinking else f"\n{THINK.close}\n\n"
        self.prompt = self.encode(f"<|im_start|>assistant\n{THINK.open}\n{no_thought}")
        self.vocabulary = xgrammar.TokenizerInfo.from_huggingface(tokenizer)
        self._plain_vocabulary = XgrammarBackend._filter_special_tokens(tokenizer, self.vocabulary)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def request(self, tools: list[Json], tool_choice: str = "auto") -> Any:
        return ChatCompletionRequest(
            model="none",
            messages=[{"role": "user", "content": "Go on."}],
            chat_template_kwargs={"enable_thinking": self._thinking},
            vllm_xargs={"hermes_xml_constrain": self._level},
            **({"tools": json.loads(json.dumps(tools)), "tool_choice": tool_choice} if tools else {}),
        )

    def adjust(self, request: Any) -> Any:
        """The request with its grammar."""
        return self._prompted_parser(request).adjust_request(request)

    def compile(self, adjusted: Any) -> Any:
        """Cold and on one thread. As in the engine, only a structural tag sees the special tokens."""
        wanted = adjusted.structured_outputs
        vocabulary = self.vocabulary if wanted.structural_tag else self._plain_vocabulary
        compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=1)
        if wanted.structural_tag:
            return compiler.compile_structural_tag(wanted.structural_tag)
        return compiler.compile_grammar(wanted.grammar)

    def read_whole(self, adjusted: Any, text: str, finish_reason: str = "stop") -> Message:
        tokens = [token for token, _ in self._ended(pieces_of(self.tokenizer, text), finish_reason)]
        parsed = self._prompted_parser(adjusted).parse(
            text, adjusted, enable_auto_tools=True, model_output_token_ids=tokens
        )
        message = assemble_chat_message_fields(adjusted, *parsed, enable_auto_tools=True, parser_cls=self._parser_class)
        calls = [(call.function.name, call.function.arguments) for call in message.tool_calls]
        return Message(message.content or "", calls)

    def read_stream(self, adjusted: Any, text: str, step: int, finish_reason: str = "stop") -> Message:
        content, calls = "", dict[int, tuple[str, str]]()
        for delta in filter(None, self.deltas(adjusted, pieces_of(self.tokenizer, text), step, finish_reason)):
            content += delta.content or ""
            for call in delta.tool_calls or []:
                name, arguments = calls.get(call.index, ("", ""))
                if call.function:
                    calls[call.index] = name + (call.function.name or ""), arguments + (call.function.arguments or "")
        return Message(content, [calls[index] for index in sorted(calls)])

    def deltas(self, adjusted: Any, pieces: Pieces, step: int = 1, finish_reason: str = "stop") -> Iterator[Any]:
        """One for each `step` tokens of a stream, or None where those bring nothing yet."""
        request, pieces = adjusted.model_copy(update={"stream": True}), self._ended(pieces, finish_reason)
        stream = ChatStreamProcessor(
            request, self._parser(request), enable_auto_tools=True, parser_cls=self._parser_class
        )
        for start in range(0, len(pieces), step):
            tokens, texts = zip(*pieces[start : start + step], strict=True)
            is_last = start + step >= len(pieces)
            yield stream.step("".join(texts), list(tokens), finish_reason if is_last else None, self.prompt)[0]

    def _ended(self, pieces: Pieces, finish_reason: str) -> Pieces:
        return [*pieces, (self.tokenizer.eos_token_id, "")] if finish_reason == "stop" else pieces

    def _parser(self, request: Any) -> Any:
        options = {"model_config": None, "chat_template_kwargs": request.chat_template_kwargs}
        return self._parser_class(self.tokenizer, request.tools, **options)

    def _prompted_parser(self, request: Any) -> Any:
        parser = self._parser(request)
        parser.set_prompt_token_ids(self.prompt)
        return parser
