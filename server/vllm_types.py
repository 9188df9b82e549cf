"""What the plugin touches of those vLLM classes whose name or module differs between versions.

Classes that stay in place, such as `SamplingParams` and `VllmConfig`, are imported where they are used.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

if TYPE_CHECKING:
    from vllm import RequestOutput
    from vllm.config import ModelConfig, VllmConfig
    from vllm.renderers import ChatParams, TokenizeParams
    from vllm.sampling_params import StructuredOutputsParams

    from hermes_xml.protocol.routes import Json

Results = AsyncGenerator["RequestOutput", None]
"""What `AsyncLLM.generate` gives."""


class Request(Protocol):
    """A `ChatCompletionRequest`, which /v1/messages makes too, or a `ResponsesRequest`. Not each has every field."""

    request_id: str
    messages: list[Json]
    tools: list[Any] | None
    tool_choice: object
    parallel_tool_calls: bool | None
    stream: bool | None
    ignore_eos: bool
    vllm_xargs: Json | None
    chat_template_kwargs: Json | None
    continue_final_message: bool
    add_generation_prompt: bool
    skip_special_tokens: bool
    spaces_between_special_tokens: bool
    structured_outputs: StructuredOutputsParams | None
    response_format: object
    text: Any
    """Where a `ResponsesRequest` has its response format."""
    model_fields: ClassVar[Json]
    model_fields_set: set[str]
    _grammar_from_parser: bool
    __pydantic_private__: Json | None

    def build_chat_params(self, *defaults: object) -> ChatParams: ...
    def build_tok_params(self, model_config: ModelConfig) -> TokenizeParams: ...
    def model_copy(self, *, update: Json) -> Request: ...
    def model_dump(self, **options: object) -> Json: ...


class Tokenizer(Protocol):
    """vLLM's `TokenizerLike`."""

    bos_token: str
    eos_token: str
    pad_token: str
    eos_token_id: int
    all_special_ids: list[int]

    def get_vocab(self) -> dict[str, int]: ...
    def convert_tokens_to_ids(self, token: str) -> int: ...
    def encode(self, text: str, add_special_tokens: bool = ...) -> list[int]: ...
    def decode(self, ids: list[int], skip_special_tokens: bool = ...) -> str: ...
    def __hash__(self) -> int: ...


class Renderer(Protocol):
    """It makes a prompt of a conversation."""

    config: VllmConfig
    model_config: ModelConfig
    tokenizer: Tokenizer
    mm_processor: Any
    chat_template_config: Any
    resolve_chat_params: Callable[[ChatParams], ChatParams]

    def get_tokenizer(self) -> Tokenizer: ...
    def __hash__(self) -> int: ...


class HasRenderer(Protocol):
    """The owner of `preprocess_chat`, a route's serving class, an `AsyncLLM` or an `LLM`."""

    renderer: Renderer


Rendered = tuple[list["Json"], list["Json"]]
"""What `preprocess_chat` gives: the conversation as the template got it, and the engine's prompts."""


class Delta(Protocol):
    """A `DeltaMessage`."""

    reasoning: str | None
    content: str | None
    tool_calls: Sequence[Any]
    model_fields_set: set[str]
    model_extra: Mapping[str, object]


class Detokenizer(Protocol):
    """One request's, in the API server."""

    output_text: str
    decode_next: Callable[[int], str]

    def num_output_tokens(self) -> int: ...
