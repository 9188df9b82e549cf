"""Patches for vLLM 0.34 and before, which have one structured-output backend and, up to 0.33, an older model runner."""

from __future__ import annotations

from copy import copy
from functools import wraps
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import torch
import xgrammar
from vllm import envs

from hermes_xml.server.instructions import has_our_grammar
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import (
    GRAMMAR_MANAGER,
    XGRAMMAR_MODULE,
    filters_special_tokens,
    find,
    is_loaded,
)
from hermes_xml.server.vllm_types import Tokenizer
from hermes_xml.server.vocabulary import vocabulary_of
from hermes_xml.server.worker.overrides import LOSS, apply_and_measure, report_with_sampled_tokens

if TYPE_CHECKING:
    from vllm.config import ModelConfig
    from vllm.v1.core.sched.output import GrammarOutput, SchedulerOutput
    from vllm.v1.request import Request
    from vllm.v1.structured_output import StructuredOutputManager

_BACKEND = f"{XGRAMMAR_MODULE}:XgrammarBackend"
_OLD_RUNNER_MODULE = "vllm.v1.worker.gpu_model_runner"
_OLD_RUNNER = f"{_OLD_RUNNER_MODULE}:GPUModelRunner"


@patch(
    f"{GRAMMAR_MANAGER}.grammar_init",
    takes=("request",),
    uses=(f"{GRAMMAR_MANAGER}.backend", f"{GRAMMAR_MANAGER}._grammar_bitmask", f"{_BACKEND}.compiler"),
    provides="hidden special tokens",
    stage="engine",
    needed=lambda: find(f"{GRAMMAR_MANAGER}._get_backend") is None,
    vital=True,
    loss="masked requests fail beside another backend, and no value can spell a special token",
)
def _keep_own_backend(grammar_init: Function) -> Function:
    """All requests get the first one's backend. Ours get a twin of the manager, which holds xgrammar for them."""

    @wraps(grammar_init)
    def init(manager: StructuredOutputManager, request: Request) -> None:
        params = request.sampling_params
        if not has_our_grammar(params) or params.structured_outputs._backend != "xgrammar":
            grammar_init(manager, request)
            return
        if not hasattr(manager, "hermes_xml_twin"):
            manager.hermes_xml_twin = _twin_of(manager)
        grammar_init(manager.hermes_xml_twin, request)
        if manager._grammar_bitmask is None:  # the manager would ask its own backend, and may have none
            backend = manager.hermes_xml_twin.backend
            rows = manager.vllm_config.scheduler_config.max_num_seqs * (1 + backend.num_speculative_tokens)
            manager._grammar_bitmask = backend.allocate_token_bitmask(rows)

    return init


def _twin_of(manager: StructuredOutputManager) -> StructuredOutputManager:
    model = manager.vllm_config.model_config
    twin = copy(manager)
    twin.backend = find(_BACKEND)(manager.vllm_config, manager.tokenizer, model.get_vocab_size())
    twin.backend_name = "xgrammar"  # from 0.33, a request for another backend than this one is refused
    if not filters_special_tokens():
        twin.backend.compiler = xgrammar.GrammarCompiler(
            _tokenizer_info(manager.tokenizer, model), cache_limit_bytes=envs.VLLM_XGRAMMAR_CACHE_MB * 2**20
        )
    return twin


def _tokenizer_info(tokenizer: Tokenizer, model: ModelConfig) -> xgrammar.TokenizerInfo:
    """As in later versions, each of the model's stop tokens is one, and no special token matches as text."""
    size, vocabulary = model.get_vocab_size(), vocabulary_of(tokenizer)
    configured = model.try_get_generation_config().get("eos_token_id")  # none, one, or a list
    stops = {tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])} - {None}
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=size, stop_token_ids=sorted(stops))
    # To xgrammar, a token with no text fits nowhere.
    texts = {token: text for text, token in tokenizer.get_vocab().items() if token not in vocabulary.markers}
    shown = [texts.get(token, "") for token in range(size)]
    return xgrammar.TokenizerInfo.from_vocab_and_metadata(shown, info.dump_metadata())


@patch(
    f"{_OLD_RUNNER_MODULE}:apply_grammar_bitmask",
    takes=("scheduler_output", "grammar_output", "input_batch", "logits"),
    stage="worker",
    needed=lambda: is_loaded(_OLD_RUNNER),
    vital=False,
    loss=LOSS,
)
def _measure_around_mask(apply: Function) -> Function:
    @wraps(apply)
    def apply_grammar_bitmask(
        scheduler_output: SchedulerOutput, grammar_output: GrammarOutput, input_batch: Any, logits: torch.Tensor
    ) -> None:
        def layout() -> tuple[list[str], torch.Tensor]:
            drafts = scheduler_output.scheduled_spec_decode_tokens
            rows = [1 + len(drafts.get(name, ())) for name in input_batch.req_ids]
            return input_batch.req_ids, torch.tensor([*accumulate(rows, initial=0)], device="cpu")

        apply_and_measure(lambda: apply(scheduler_output, grammar_output, input_batch, logits), logits, layout)

    return apply_grammar_bitmask


@patch(
    f"{_OLD_RUNNER}.sample_tokens",
    stage="worker",
    needed=lambda: is_loaded(_OLD_RUNNER),
    vital=False,
    loss=LOSS,
)
def _report_overrides(sample_tokens: Function) -> Function:
    return report_with_sampled_tokens(sample_tokens)
