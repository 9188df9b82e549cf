"""In vLLM's GPU worker: write the scheduler's offers over the drafts on the device. Nothing here waits for it."""

from collections.abc import Sequence
from functools import wraps
from typing import Any

import torch
from vllm.utils import torch_utils

from hermes_xml.server.drafts.faults import log_fault
from hermes_xml.server.drafts.offer import DraftOffer, offers_in
from hermes_xml.server.patch import Function, patch

_RUNNER = "vllm.v1.worker.gpu.model_runner:GPUModelRunner"
_STATES = "vllm.v1.worker.gpu.states:RequestState"


@patch(
    f"{_RUNNER}.prepare_inputs",
    takes=("scheduler_output",),
    uses=(
        f"{_RUNNER}.req_states",
        f"{_RUNNER}.draft_tokens_handler",
        *(f"{_STATES}.{name}" for name in ("req_id_to_index", "total_len", "last_sampled_tokens", "draft_tokens")),
        "vllm.v1.worker.gpu.spec_decode.utils:DraftTokensHandler.set_draft_tokens",
    ),
    stage="worker",
    vital=False,
    loss="drafts from the tools never reach the model",
)
def _write_drafts(prepare_inputs: Function) -> Function:
    @wraps(prepare_inputs)
    def prepare_inputs_with_drafts(runner: Any, scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
        has_written = _write(runner.req_states, offers_in(scheduler_output))
        batch = prepare_inputs(runner, scheduler_output, *args, **kwargs)
        if has_written:  # The masks are built from the drafts that the worker reports, so report them again.
            try:
                runner.draft_tokens_handler.set_draft_tokens(batch, runner.req_states.draft_tokens[batch.idx_mapping])
            except Exception:
                log_fault("report the drafts to the scheduler")
        return batch

    return prepare_inputs_with_drafts


def _write(states: Any, offers: dict[str, DraftOffer]) -> bool:
    if not offers:
        return False
    try:
        own = states.draft_tokens
        rows = tabulate(list(offers.values()), width=own.shape[1])
        numbered = [[states.req_id_to_index[name], *row] for name, row in zip(offers, rows, strict=True)]
        table = torch_utils.async_tensor_h2d(numbered, device=own.device, dtype=torch.int64)
        slots = table[:, 0]
        own[slots] = choose(table[:, 1:], states.total_len.gpu[slots], states.last_sampled_tokens[slots, 0], own[slots])
    except Exception:
        log_fault("write drafts on the device")
        return False
    return True


def tabulate(offers: Sequence[DraftOffer], width: int) -> list[list[int]]:
    """A row of one size for each offer, with room for `width` drafts after any of its tokens."""
    size = max(len(offer.tokens) for offer in offers) + width
    return [[offer.length, offer.insist, *offer.padded(size)] for offer in offers]


def choose(table: torch.Tensor, lengths: torch.Tensor, last_tokens: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
    """`DraftOffer.choose` for each row that `tabulate` made."""
    known_lengths, insist, tokens = table[:, :1], table[:, 1:2], table[:, 2:]
    ahead = lengths[:, None] - known_lengths
    places = ahead + torch.arange(1 + own.shape[1], device=own.device)
    window = tokens.gather(1, places.clamp(0, tokens.shape[1] - 1))
    expected_last, ours = window[:, :1], window[:, 1:]
    still_fits = (ahead >= 0) & (expected_last == last_tokens[:, None])
    disagrees = ((ours != own) & (places[:, 1:] <= insist)).any(1, keepdim=True)
    return torch.where(still_fits & disagrees, ours, own)
