"""vLLM's sampling parameters, applied to one row of logits."""

from typing import Any

import torch
from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from hermes_xml.server.cpu.sequence import MaskRow, unpack


class Sampler:
    def __init__(self, params: Any, prompt_length: int) -> None:
        self._params = params
        self._prompt_length = prompt_length
        self._random = torch.Generator()
        if params.seed is None:
            self._random.seed()
        else:
            self._random.manual_seed(params.seed % 2**64)
        self._filters = []
        if params.min_p > 0:
            self._filters.append(MinPLogitsWarper(float(params.min_p)))
        if params.top_k > 0:
            self._filters.append(TopKLogitsWarper(params.top_k))
        if params.top_p < 1:
            self._filters.append(TopPLogitsWarper(params.top_p))

    def sample(self, logits: torch.Tensor, mask: MaskRow | None, tokens: list[int]) -> int:
        """Choose the token that follows `tokens`, which are the prompt and the output so far."""
        logits = self._adjusted(logits.clone(), tokens)
        if mask is not None:
            logits.masked_fill_(~torch.from_numpy(unpack(mask, len(logits))), -torch.inf)
        if self._params.temperature == 0:
            return int(logits.argmax())
        scores = (logits.double() - logits.max())[None] / self._params.temperature
        for keep_likeliest in self._filters:
            scores = keep_likeliest(None, scores)
        odds = scores[0].softmax(-1)
        if odds.isnan().any():  # A mask that allows nothing must fail its request, not the engine.
            return int(logits.argmax())
        return int(torch.multinomial(odds, 1, generator=self._random))

    def _adjusted(self, logits: torch.Tensor, tokens: list[int]) -> torch.Tensor:
        params, output = self._params, tokens[self._prompt_length :]
        if params.repetition_penalty != 1:
            seen, penalty = torch.tensor(tokens).unique(), params.repetition_penalty
            logits[seen] = torch.where(logits[seen] > 0, logits[seen] / penalty, logits[seen] * penalty)
        if output and (params.frequency_penalty or params.presence_penalty):
            seen, counts = torch.tensor(output).unique(return_counts=True)
            logits[seen] -= params.frequency_penalty * counts + params.presence_penalty
        for token, bias in (params.logit_bias or {}).items():
            logits[token] += bias

        # Finite, so that the mask has the last word where the two leave no token between them.
        refused = torch.finfo(logits.dtype).min
        if len(output) < params.min_tokens:
            logits[[token for token in params.all_stop_token_ids if 0 <= token < len(logits)]] = refused
        if params.allowed_token_ids:
            kept = logits[params.allowed_token_ids]
            logits.fill_(refused)[params.allowed_token_ids] = kept
        return logits
