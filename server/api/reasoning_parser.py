"""The reasoning parser as vLLM's public interface has it.

Beside our tool parser, `UnifiedParser` reads the text, and this class only tells the engine where reasoning ends.
Beside any other, it splits the text too. For both jobs vLLM's own `qwen3` parser is right, wherever it can run.
"""

from collections.abc import Sequence
from typing import Any

from vllm.reasoning import ReasoningParser, ReasoningParserManager

from hermes_xml.grammar.format.tags import THINK
from hermes_xml.server.symbols import api_class
from hermes_xml.server.vllm_types import Request, Tokenizer
from hermes_xml.server.vocabulary import vocabulary_of


class HermesXmlReasoningParser(ReasoningParser):  # type: ignore[misc]
    """Its own methods serve a vocabulary with no think tokens, which `qwen3` may refuse. They split nothing."""

    reasoning_start_str = THINK.open
    reasoning_end_str = THINK.close

    def __new__(cls, tokenizer: Tokenizer, *args: object, **kwargs: object) -> Any:
        if vocabulary_of(tokenizer).has_think_tokens:
            return ReasoningParserManager.get_reasoning_parser("qwen3")(tokenizer, *args, **kwargs)
        return super().__new__(cls)

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        return vocabulary_of(self.model_tokenizer).reasoning_after(input_ids) != "open"

    def is_reasoning_end_streaming(self, input_ids: Sequence[int], delta_ids: object) -> bool:
        tail = vocabulary_of(self.model_tokenizer).tail(input_ids)
        return tail.rfind(THINK.close) > tail.rfind(THINK.open)

    def extract_content_ids(self, input_ids: list[int]) -> list[int]:
        return input_ids

    def extract_reasoning(self, model_output: str, request: Request) -> tuple[str | None, str | None]:
        return None, model_output

    def extract_reasoning_streaming(
        self,
        previous_text: str,
        current_text: str,
        delta_text: str,
        previous_token_ids: Sequence[int],
        current_token_ids: Sequence[int],
        delta_token_ids: Sequence[int],
    ) -> object:
        return api_class("DeltaMessage")(content=delta_text)
