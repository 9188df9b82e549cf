"""The mask for transformers' `generate`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
import xgrammar
from transformers import LogitsProcessor, PreTrainedTokenizerBase

from hermes_xml.grammar import Toolset, Turn, read_tools
from hermes_xml.logits.mask import build_mask

__all__ = ["ToolCallLogitsProcessor"]

_DEFAULT_TURN = Turn()
_COMPILED_GRAMMAR_BYTES = 256 * 2**20
_BITS_PER_WORD = 32


class ToolCallLogitsProcessor(LogitsProcessor):  # type: ignore[misc]
    """Lets `generate` write only replies whose calls fit `toolset`.

    It follows each row by its tokens and not by its position, so beam search and assisted decoding work. It starts
    afresh on a new prompt, so one instance can serve many calls of `generate`, one at a time.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        toolset: Toolset | Sequence[dict[str, Any]],
        turn: Turn = _DEFAULT_TURN,
    ) -> None:
        if tokenizer.eos_token_id is None:
            raise ValueError("the tokenizer has no eos_token, so a constrained turn could never end")
        if not isinstance(toolset, Toolset):
            toolset = read_tools(list(toolset))
        self._stop_token: int = tokenizer.eos_token_id
        self._grammar = None
        if turn.level != "off":
            compiler = _compiler(tokenizer, len(tokenizer), self._stop_token)
            self._grammar = compiler.compile_grammar(build_mask(toolset, turn).ebnf)
        self._prompts = torch.empty(0, 0)
        self._length = 0
        self._rows: list[_Row] = []

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._grammar is None:
            return scores
        if not self._continues(input_ids):
            self._prompts = input_ids.clone()
            self._rows = [_Row(self._grammar) for _ in input_ids]
        self._length = input_ids.shape[1]
        known_tokens = self._grammar.tokenizer_info.vocab_size
        bitmask = xgrammar.allocate_token_bitmask(len(self._rows), known_tokens)
        ended = []
        for index, reply in enumerate(input_ids[:, self._prompts.shape[1] :].tolist()):
            if self._rows[index].follow(reply):
                self._rows[index].matcher.fill_next_token_bitmask(bitmask, index)
            else:
                ended.append(index)
        # A model's vocabulary is often padded past its tokenizer's. Those tokens have no text and stay forbidden.
        allowed = torch.zeros_like(scores, dtype=torch.bool)
        width = min(known_tokens, scores.shape[1])
        allowed[:, :width] = _unpack(bitmask.to(scores.device))[:, :width]
        allowed[ended] = False
        allowed[ended, self._stop_token] = True
        scores = scores.masked_fill(~allowed, -torch.inf)
        # Where an earlier processor has banned all that the grammar allows, the grammar wins.
        return scores.masked_fill(allowed & scores.isneginf().all(dim=1, keepdim=True), 0.0)

    def _continues(self, input_ids: torch.Tensor) -> bool:
        """Within one `generate` the prompts stay, and no step is more than a token longer than the last."""
        return (
            bool(self._rows)
            and input_ids.shape[1] <= self._length + 1
            and torch.equal(input_ids[:, : self._prompts.shape[1]], self._prompts.to(input_ids.device))
        )


class _Row:
    """A matcher, and the tokens that it has accepted."""

    def __init__(self, grammar: xgrammar.CompiledGrammar) -> None:
        self.matcher = xgrammar.GrammarMatcher(grammar)
        self._accepted: list[int] = []

    def follow(self, reply: list[int]) -> bool:
        """Move to the end of `reply`. False if it cannot go on: it has ended, is being padded, or is a dead beam."""
        if reply[: len(self._accepted)] != self._accepted:
            pairs = enumerate(zip(reply, self._accepted, strict=False))
            shared = next((index for index, (new, old) in pairs if new != old), len(reply))
            self.matcher.rollback(len(self._accepted) - shared)
            del self._accepted[shared:]
        for token in reply[len(self._accepted) :]:
            if self.matcher.is_terminated() or not self.matcher.accept_token(token):
                return False
            self._accepted.append(token)
        return not self.matcher.is_terminated()


def _unpack(bitmask: torch.Tensor) -> torch.Tensor:
    """One boolean a token. Plain torch, where xgrammar's kernels need Triton on CUDA and a compiler on a Mac."""
    shifts = torch.arange(_BITS_PER_WORD, dtype=bitmask.dtype, device=bitmask.device)
    return ((bitmask.unsqueeze(-1) >> shifts) & 1).flatten(1).bool()


@lru_cache(maxsize=4)
def _compiler(tokenizer: PreTrainedTokenizerBase, size: int, stop_token: int) -> xgrammar.GrammarCompiler:
    """Reading a vocabulary takes up to seconds. `size` is in the key because tokens can be added to a tokenizer."""
    vocabulary = xgrammar.TokenizerInfo.from_huggingface(tokenizer, stop_token_ids=[stop_token])
    return xgrammar.GrammarCompiler(vocabulary, cache_limit_bytes=_COMPILED_GRAMMAR_BYTES)
