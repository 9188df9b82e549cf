"""vLLM's GPU worker, whose model does all its work and then prefers the tokens of the script that `seed` names.

The script is read on the device, after the forward pass and after the head's. So nothing waits for the host, no CUDA
graph is touched, and it does not matter which of its Qwen3.5 classes vLLM takes: it has one for CUDA alone.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from vllm.platforms import current_platform

from benchmarks.gpu.script import DRAFT, FIRST_CHOICE, SECOND_CHOICE, TABLE_FILE

if current_platform.is_cuda():
    from vllm.v1.worker.gpu_worker import Worker
else:
    from benchmarks.real_runner.worker import Worker

# So far apart, and so far above the model's own, that sampling takes the best that the mask allows.
_LOGITS = {SECOND_CHOICE: 30.0, FIRST_CHOICE: 60.0}


class ScriptedWorker(Worker):  # type: ignore[misc]
    def load_model(self, **options: Any) -> None:
        super().load_model(**options)
        self._table = torch.from_numpy(np.load(Path(self.model_config.model) / TABLE_FILE)).to(self.device)
        _randomise_packed_weights(self.model_runner.model)
        self._script_logits()
        if self.speculative_config and self.speculative_config.method == "mtp":
            _randomise_packed_weights(self.model_runner.speculator.model)
            self._script_drafts()

    def _script_logits(self) -> None:
        runner = self.model_runner
        sample, compute_logits = runner.sample, runner.model_state.compute_sample_logits

        def sample_batch(hidden_states: torch.Tensor, batch: Any, *args: Any) -> Any:
            self._choices = self._tokens_at(batch.expanded_idx_mapping, batch.positions[batch.logits_indices] + 1)
            return sample(hidden_states, batch, *args)

        def scripted_logits(hidden_states: torch.Tensor) -> torch.Tensor:
            logits = compute_logits(hidden_states).nan_to_num_().clamp_(-1, 1)
            for choice, logit in _LOGITS.items():
                logits.scatter_(1, self._choices[choice, :, None], logit)
            return logits

        runner.sample, runner.model_state.compute_sample_logits = sample_batch, scripted_logits

    def _script_drafts(self) -> None:
        runner = self.model_runner
        propose = runner.speculator.propose

        def scripted_drafts(batch: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
            width = propose(batch, *args, **kwargs).shape[1]
            requests = batch.idx_mapping[:, None]
            positions = runner.req_states.total_len.gpu[requests] + torch.arange(width, device=self.device)
            return self._tokens_at(requests, positions)[DRAFT]

        runner.speculator.propose = scripted_drafts

    def _tokens_at(self, requests: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        """Any seed and any position give some token, as vLLM's warm-up and a prompt's first chunks need."""
        runner, (_, scripts, longest) = self.model_runner, self._table.shape
        script = runner.sampler.sampling_states.seeds.gpu[requests] % scripts
        place = (positions - runner.req_states.prompt_len.gpu[requests]).clamp(0, longest - 1)
        return self._table[:, script, place]


def _randomise_packed_weights(model: torch.nn.Module) -> None:
    """vLLM's dummy loader leaves them unset. On zeros a card draws less power, and may hold a higher clock."""
    for name, weights in model.named_parameters():
        if name.endswith(".qweight"):
            weights.data.view(torch.uint8).random_()
