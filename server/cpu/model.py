"""The forward pass and the sampler: plain transformers, with a cache for each request."""

import copy
import inspect

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM, Cache, DynamicCache, MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper
from transformers.cache_utils import DynamicLayer
from vllm import SamplingParams
from vllm.config import ModelConfig

from hermes_xml.server.cpu.sequence import MaskRow, unpack

_LONGEST_NGRAM = 3


class Model:
    """The weights, and the last prompt's cache: requests with the same tools share most of their prompt."""

    def __init__(self, model_config: ModelConfig) -> None:
        self._network = AutoModelForCausalLM.from_pretrained(
            model_config.model,
            revision=model_config.revision,
            trust_remote_code=model_config.trust_remote_code,
            dtype=torch.float32,
        ).eval()
        # transformers renamed this argument during its fifth major version.
        self._cache_name = (
            "cache" if "cache" in inspect.signature(self._network.forward).parameters else "past_key_values"
        )
        _, cache = self.forward([0], None, 1)
        # Recurrent and sliding-window layers forget, so they can take back neither a draft nor a prompt's end.
        self.can_rewind = isinstance(cache, DynamicCache) and all(type(x) is DynamicLayer for x in cache.layers)
        self._last_prompt: list[int] = []
        self._last_cache: Cache | None = None

    def forward(self, tokens: list[int], cache: Cache | None, rows: int) -> tuple[list[torch.Tensor], Cache]:
        """The logits after each of the last `rows` tokens, and the grown cache."""
        with torch.no_grad():
            result = self._network(
                torch.tensor([tokens]), use_cache=True, logits_to_keep=rows, **{self._cache_name: cache}
            )
        return list(result.logits[0, -rows:]), result[self._cache_name]

    def prefill(self, prompt: list[int]) -> tuple[list[torch.Tensor], Cache]:
        shared, longest = 0, min(len(self._last_prompt), len(prompt) - 1)
        while shared < longest and prompt[shared] == self._last_prompt[shared]:
            shared += 1
        cache = _rewound(self._last_cache, len(self._last_prompt) - shared) if shared else None
        logits, cache = self.forward(prompt[shared:], cache, 1)
        if self.can_rewind:
            self._last_prompt, self._last_cache = list(prompt), copy.deepcopy(cache)
        return logits, cache


class ModelSource:
    """One request's `TokenSource`. It drafts by n-gram lookup and checks the drafts in one forward pass."""

    def __init__(self, model: Model, prompt: list[int], params: SamplingParams) -> None:
        self._model = model
        self._sampler = Sampler(params, len(prompt))
        self._tokens = list(prompt)
        self._logits, self._cache = model.prefill(prompt)
        self._cached = len(prompt)
        self._guesses: list[int] = []

    def choose(self, mask: MaskRow | None, drafts: list[int]) -> int:
        if not self._logits:
            self._guesses = list(drafts) if self._model.can_rewind else []
            fresh = [self._tokens[-1], *self._guesses]
            cache = _rewound(self._cache, self._cached - len(self._tokens) + 1)
            self._logits, self._cache = self._model.forward(fresh, cache, len(fresh))
            self._cached = len(self._tokens) + len(self._guesses)
        return self._sampler.sample(self._logits[0], mask, self._tokens)

    def top_token(self) -> int:
        return int(self._logits[0].argmax())

    def logprobs(self) -> NDArray[np.float32]:
        return np.asarray(self._logits[0].log_softmax(-1), dtype=np.float32)

    def accept(self, token: int, forced: bool) -> None:
        self._tokens.append(token)
        self._logits = self._logits[1:] if self._guesses[:1] == [token] else []
        self._guesses = self._guesses[1:]

    def draft(self, count: int) -> list[int]:
        tokens = self._tokens
        padding = [tokens[-1]] * count
        for size in range(_LONGEST_NGRAM, 0, -1):
            tail = tokens[-size:]
            for end in range(len(tokens) - 1, size - 1, -1):
                if tokens[end - size : end] == tail:
                    return (tokens[end : end + count] + padding)[:count]
        return padding


def _rewound(cache: Cache, count: int) -> Cache:
    if count:
        cache.crop(-count)
    return cache


class Sampler:
    def __init__(self, params: SamplingParams, prompt_length: int) -> None:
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
