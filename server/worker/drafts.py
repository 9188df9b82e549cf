"""In vLLM's GPU worker: apply the scheduler's corrections to the drafts on the device. Nothing here waits for it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import wraps
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from vllm.utils import torch_utils
from vllm.v1.worker.gpu.spec_decode.mtp.speculator import MTPSpeculator
from vllm.v1.worker.gpu.spec_decode.suffix.speculator import SuffixSpeculator

from hermes_xml.server.drafts import Correction, corrections_in
from hermes_xml.server.log import log_drafts_fault
from hermes_xml.server.patch import Function, patch
from hermes_xml.server.symbols import MODEL_RUNNER

if TYPE_CHECKING:
    from vllm.v1.core.sched.output import SchedulerOutput
    from vllm.v1.worker.gpu.model_runner import GPUModelRunner
    from vllm.v1.worker.gpu.states import RequestState

_STATES = "vllm.v1.worker.gpu.states:RequestState"
_NO_TOKEN = -2  # vLLM marks an empty slot with -1.


@patch(
    f"{MODEL_RUNNER}.prepare_inputs",
    takes=("scheduler_output",),
    uses=(
        f"{MODEL_RUNNER}.req_states",
        f"{MODEL_RUNNER}.draft_tokens_handler",
        *(f"{_STATES}.{name}" for name in ("req_id_to_index", "all_token_ids", "total_len", "draft_tokens")),
        "vllm.v1.worker.gpu.spec_decode.utils:DraftTokensHandler.set_draft_tokens",
    ),
    stage="worker",
    vital=False,
    loss="drafts are not corrected from the tools",
)
def _correct_drafts(prepare_inputs: Function) -> Function:
    @wraps(prepare_inputs)
    def prepare_corrected_inputs(
        runner: GPUModelRunner, scheduler_output: SchedulerOutput, *args: object, **kwargs: object
    ) -> object:
        corrections = corrections_in(scheduler_output)
        if not corrections:
            return prepare_inputs(runner, scheduler_output, *args, **kwargs)
        states = runner.req_states
        try:
            apply_corrections(corrections, states)
        except Exception:
            log_drafts_fault("correct drafts on the device")
        batch = prepare_inputs(runner, scheduler_output, *args, **kwargs)
        # The masks are built from the drafts that the worker reports, so report them again.
        runner.draft_tokens_handler.set_draft_tokens(batch, states.draft_tokens[batch.idx_mapping])
        return batch

    return prepare_corrected_inputs


def apply_corrections(corrections: dict[str, Correction], states: RequestState) -> None:
    drafts = states.draft_tokens
    heads = [[states.req_id_to_index[name], each.length, each.min_match] for name, each in corrections.items()]
    table = tabulate(list(corrections.values()))
    slots, known, min_match = torch_utils.async_tensor_h2d(heads, device=drafts.device, dtype=torch.int64).unbind(1)
    continuations = torch_utils.async_tensor_h2d(table, device=drafts.device, dtype=torch.int64)

    history = states.all_token_ids.gpu
    positions = known[:, None] + torch.arange(table.shape[2], device=drafts.device)
    written = history[slots[:, None], positions.clamp(max=history.shape[1] - 1)]
    drafts[slots] = correct(continuations, min_match, written, states.total_len.gpu[slots] - known, drafts[slots])


def tabulate(corrections: Sequence[Correction]) -> NDArray[np.int64]:
    """Request by continuation by token. Each continuation ends in padding."""
    count = max(len(each.continuations) for each in corrections)
    width = 1 + max(len(tokens) for each in corrections for tokens in each.continuations)
    table = np.full((len(corrections), count, width), _NO_TOKEN, np.int64)
    for rows, correction in zip(table, corrections, strict=True):
        for row, tokens in zip(rows, correction.continuations, strict=False):
            row[: len(tokens)] = tokens
    return table


def correct(
    continuations: torch.Tensor,
    min_match: torch.Tensor,
    written: torch.Tensor,
    num_written: torch.Tensor,
    drafts: torch.Tensor,
) -> torch.Tensor:
    """`Correction.apply` for a batch. `written` has the tokens that came since, and anything after `num_written`."""
    width, num_drafts = written.shape[1], drafts.shape[1]
    draft_index = torch.arange(width, device=drafts.device) - num_written[:, None]
    proposed = torch.where(draft_index < 0, written, drafts.gather(1, draft_index.clamp(0, num_drafts - 1)))
    agrees = (continuations == proposed[:, None]) & (draft_index < num_drafts)[:, None]
    matched, best = agrees.cumprod(2).sum(2).max(1)  # The first of equals.

    offsets = num_written[:, None] + torch.arange(num_drafts, device=drafts.device)
    requests = torch.arange(len(drafts), device=drafts.device)
    certain = continuations[requests[:, None], best[:, None], offsets.clamp(0, width - 1)]
    applies = matched >= torch.maximum(num_written, min_match)
    return torch.where(applies[:, None] & (certain != _NO_TOKEN), certain, drafts)


__all__ = ["MTPSpeculator", "SuffixSpeculator"]

# vLLM loads its own speculators from here, by the names in `engine/drafts.py`. So no other worker is patched.
_correct_drafts.apply()
