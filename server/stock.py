"""Read a text with vLLM's own `qwen3_coder` parser, for the demo to show beside ours."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from transformers import AutoTokenizer
from vllm.tool_parsers import ToolParserManager

from hermes_xml.protocol.routes import Json
from hermes_xml.server.symbols import api_class


def read_with_stock_parser(text: str, tools: Sequence[Json], model: str) -> tuple[str, list[tuple[str, str]]]:
    """The content, and each call's name and arguments."""
    request = api_class("ChatCompletionRequest")(model=model, messages=[], tools=list(tools))
    parser = ToolParserManager.get_tool_parser("qwen3_coder")(_tokenizer(model), request.tools)
    read = parser.extract_tool_calls(text, request)
    return read.content or "", [(call.function.name, call.function.arguments) for call in read.tool_calls]


@cache
def _tokenizer(model: str) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"])  # Older versions of the parser ask for them.
    return tokenizer
