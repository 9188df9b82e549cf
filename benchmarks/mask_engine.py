"""The part of vLLM's engine that makes masks, with no model: its manager and requests, and the plugin's patches."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vllm.config import ModelConfig, SpeculativeConfig, StructuredOutputsConfig, VllmConfig
from vllm.plugins import load_general_plugins
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

from benchmarks.chat_route import ChatRoute
from hermes_xml.cli.errors import CommandError
from hermes_xml.cli.json_types import Json
from hermes_xml.protocol.options import Options
from hermes_xml.server.api.context import context_of
from hermes_xml.server.api.generate import instruct_engine

_MAX_TOKENS = 16_384


class Step(NamedTuple):
    drafts: list[int]
    sampled: list[int]
    """The drafts that were right, and one token more."""


class TokenRefusedError(Exception):
    """The mask would not have let the model write this turn."""


class MaskEngine:
    """Ours with no setting, or stock: `qwen3_coder` and `qwen3` with `--tool-strict-level function`."""

    def __init__(self, model: Path, widths: Sequence[int], *, stock: bool) -> None:
        load_general_plugins()
        self._model = ModelConfig(str(model))
        self._managers = {width: self._manager(width, "qwen3" if stock else "hermes_xml") for width in widths}
        first, *others = self._managers.values()
        for manager in others:  # A backend takes seconds to read the vocabulary.
            manager.backends = first.backends
        self._tokenizer = first.tokenizer
        self._routes = {
            thinking: ChatRoute(
                first.tokenizer, stock=stock, level=Options().level, thinking=thinking, strict_level="function"
            )
            for thinking in (False, True)
        }

    def step_times(
        self, tools: list[Json], thinking: bool, steps: Sequence[Step], width: int, validates: bool
    ) -> Iterator[float]:
        """The CPU seconds of each step of a turn. The scheduler `validates` drafts only when it is not async."""
        manager, request = self._managers[width], self.request(tools, thinking, width)
        name = request.request_id
        requests, names = {name: request}, [name]
        for drafts, sampled in steps:
            started = time.thread_time()
            scheduled = manager.trim_spec_tokens(request, drafts) if validates else drafts
            manager.grammar_bitmask(requests, names, {name: scheduled})
            request.append_output_token_ids(sampled)
            is_accepted = manager.accept_tokens(request, sampled)
            seconds = time.thread_time() - started
            if not is_accepted:
                raise TokenRefusedError
            yield seconds

    def request(self, tools: list[Json], thinking: bool, width: int) -> Any:
        """As the scheduler gets it, with its grammar compiled."""
        route = self._routes[thinking]
        chat = route.adjust(route.request(tools))
        params = chat.to_sampling_params(_MAX_TOKENS, {})
        if params.structured_outputs is None:
            raise CommandError("this vLLM gives these tools no grammar, so there is nothing to measure")
        params.structured_outputs._backend = "xgrammar"
        params.update_from_generation_config(self._model.try_get_generation_config(), self._tokenizer.eos_token_id)
        if context := context_of(chat):
            instruct_engine(params, context.plan)
        sent = EngineCoreRequest(
            request_id="turn",
            prompt_token_ids=route.prompt,
            sampling_params=params,
            reasoning_parser_kwargs={"chat_template_kwargs": chat.chat_template_kwargs},
            arrival_time=0,
            **dict.fromkeys(("mm_features", "pooling_params", "lora_request", "cache_salt", "data_parallel_rank")),
        )
        request = Request.from_engine_core_request(sent, None)
        self._managers[width].grammar_init(request)
        while request.structured_output_request.grammar is None:
            time.sleep(0.001)
        if isinstance(error := request.structured_output_request.grammar, Exception):
            raise CommandError(f"a grammar for these tools does not compile: {error}")
        return request

    def _manager(self, width: int, reasoning_parser: str) -> Any:
        """The manager asks only how many drafts there are, so the method is one that needs no model."""
        config = VllmConfig(
            model_config=self._model,
            speculative_config=SpeculativeConfig(method="ngram_gpu", num_speculative_tokens=width),
            structured_outputs_config=StructuredOutputsConfig(reasoning_parser=reasoning_parser),
        )
        return StructuredOutputManager(config)
