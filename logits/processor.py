"""The mask for transformers' `generate`."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
import xgrammar
from transformers import LogitsProcessor, PreTrainedTokenizerBase

from hermes_xml.grammar import ForcedClose, Override, Toolset, Turn, read_tools
from hermes_xml.grammar.format.override import CloseReason
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER, THINK
from hermes_xml.logits.closing_matcher import ClosingMatcher
from hermes_xml.logits.mask import build_mask
from hermes_xml.logits.watch import Limits, Spelling, TurnWatch

__all__ = ["ToolCallLogitsProcessor"]

_DEFAULT_TURN = Turn()
_COMPILED_GRAMMAR_BYTES = 256 * 2**20
_BITS_PER_WORD = 32
# Some tokenizers make the format's own tags special tokens. A model must still be able to write those.
_TAGS = frozenset(tag for element in (CALL, FUNCTION, PARAMETER, THINK) for tag in (element.open, element.close))

_Tokens = tuple[int, ...]
_Wanted = dict[_Tokens, int]
"""The forbidden top token after each start of a reply that had one."""


class ToolCallLogitsProcessor(LogitsProcessor):  # type: ignore[misc]
    """Lets `generate` write only replies whose calls fit `toolset`, and remembers where that overrode the model.

    It follows each row by its tokens and not by its position, so beam search and assisted decoding work. It starts
    afresh on a new prompt, so one instance can serve many calls of `generate`, one at a time.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        toolset: Toolset | Sequence[dict[str, Any]],
        turn: Turn = _DEFAULT_TURN,
        *,
        stop_tokens: int | Iterable[int] | None = None,
        close_loops: bool = True,
        max_new_tokens: int | None = None,
        thinking_token_budget: int | None = None,
    ) -> None:
        if thinking_token_budget is not None and thinking_token_budget < 0:
            raise ValueError(f"thinking_token_budget must be at least 0, not {thinking_token_budget}")
        if not isinstance(toolset, Toolset):
            toolset = read_tools(list(toolset))
        self._tokenizer = tokenizer
        self._stop_tokens = _stop_tokens(tokenizer, stop_tokens)
        self._reasoning = turn.reasoning
        self._limits = Limits(close_loops=close_loops, max_tokens=max_new_tokens, thinking_budget=thinking_token_budget)
        self._grammar = None
        if turn.level != "off":
            compiler = _compiler(tokenizer, len(tokenizer), self._stop_tokens)
            self._grammar = compiler.compile_grammar(build_mask(toolset, turn, special_tokens=()).ebnf)
        self._prompts = torch.empty(0, 0)
        self._length = 0
        self._rows: list[_Row] = []
        self._wanted_by_prompt: dict[_Tokens, _Wanted] = {}

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._grammar is None:
            return scores
        if not self._continues(input_ids):
            self._begin(input_ids)
        self._length = input_ids.shape[1]
        replies = input_ids[:, self._prompts.shape[1] :].tolist()
        known_tokens = self._grammar.tokenizer_info.vocab_size
        bitmask = xgrammar.allocate_token_bitmask(len(self._rows), known_tokens)
        ended = []
        for index, (row, reply) in enumerate(zip(self._rows, replies, strict=True)):
            if row.follow(reply):
                row.matcher.fill_next_token_bitmask(bitmask, index)
            else:
                ended.append(index)
        # A model's vocabulary is often padded past its tokenizer's. Those tokens have no text and stay forbidden.
        allowed = torch.zeros_like(scores, dtype=torch.bool)
        width = min(known_tokens, scores.shape[1])
        allowed[:, :width] = _unpack(bitmask.to(scores.device))[:, :width]
        allowed[ended] = False
        allowed[ended, self._stop_tokens[0]] = True
        masked = scores.masked_fill(~allowed, -torch.inf)
        for index, token in enumerate(_forbidden_top_tokens(scores[:, :width], masked)):
            row = self._rows[index]
            row.note(tuple(replies[index]), None if index in ended or row.is_forced else token)
        # Where an earlier processor has banned all that the grammar allows, the grammar wins.
        return masked.masked_fill(allowed & masked.isneginf().all(dim=1, keepdim=True), 0.0)

    def overrides(self, sequence: torch.Tensor | Sequence[int]) -> list[Override]:
        """Where the mask forbade the model's top token in `sequence`, for `parse(..., overrides=)`.

        `sequence` is a whole row of the last `generate`'s output, with its prompt. The offsets count the characters
        of the reply, decoded without its special tokens.
        """
        if self._grammar is None:
            return []
        prompt, reply = self._split(sequence)
        return [
            Override(self._offset_after(before), "" if token in self._stop_tokens else self._tokenizer.decode([token]))
            for before, token in sorted(self._wanted_by_prompt[prompt].items())
            if len(before) < len(reply) and reply[: len(before)] == before
        ]

    def closes(self, sequence: torch.Tensor | Sequence[int]) -> list[ForcedClose]:
        """Where the mask ended a loop or the reasoning in `sequence`, for `parse(..., closes=)`. That is a row too."""
        if self._grammar is None:
            return []
        watch, reply = self._watch(), self._split(sequence)[1]
        for token in reply:
            watch.push(token)
        firsts = {reason: position for position, reason in reversed(watch.reasons.items()) if position < len(reply)}
        return sorted(ForcedClose(self._offset_after(reply[:position]), reason) for reason, position in firsts.items())

    def close_reason(self, sequence: torch.Tensor | Sequence[int]) -> CloseReason | None:
        """The reason for the first of the `closes`, if there is one."""
        return next((close.reason for close in self.closes(sequence)), None)

    def _split(self, sequence: torch.Tensor | Sequence[int]) -> tuple[_Tokens, _Tokens]:
        row = torch.as_tensor(sequence)
        tokens = tuple(row.tolist()) if row.dim() == 1 else ()
        prompt, reply = tokens[: self._prompts.shape[1]], tokens[self._prompts.shape[1] :]
        if prompt not in self._wanted_by_prompt:
            raise ValueError("expected one row of the last `generate`'s output, with its prompt, such as output[0]")
        return prompt, reply

    def _watch(self) -> TurnWatch:
        spelling = _spelling(self._tokenizer, len(self._tokenizer), self._stop_tokens)
        return TurnWatch(spelling, self._limits, self._reasoning)

    def _matcher(self) -> ClosingMatcher:
        return ClosingMatcher(xgrammar.GrammarMatcher(self._grammar), self._watch(), self._reasoning)

    def _offset_after(self, tokens: _Tokens) -> int:
        """A character that the tokens leave unfinished belongs to what follows."""
        return len(self._tokenizer.decode(list(tokens)).rstrip("\N{REPLACEMENT CHARACTER}"))

    def _begin(self, prompts: torch.Tensor) -> None:
        """Rows with one prompt share their record, since beam search moves a text from row to row."""
        self._prompts = prompts.clone()
        keys = list(map(tuple, prompts.tolist()))
        self._wanted_by_prompt = {key: {} for key in keys}
        self._rows = [_Row(self._matcher(), self._wanted_by_prompt[key]) for key in keys]

    def _continues(self, input_ids: torch.Tensor) -> bool:
        """Within one `generate` the prompts stay, and no step is more than a token longer than the last."""
        return (
            bool(self._rows)
            and input_ids.shape[1] <= self._length + 1
            and torch.equal(input_ids[:, : self._prompts.shape[1]], self._prompts.to(input_ids.device))
        )


class _Row:
    """A matcher, and the tokens that it has accepted."""

    def __init__(self, matcher: ClosingMatcher, wanted: _Wanted) -> None:
        self.matcher = matcher
        self._wanted = wanted
        self._accepted: list[int] = []

    @property
    def is_forced(self) -> bool:
        """Whether the next token is part of a close, which is no override."""
        return bool(self.matcher.forced_tokens(len(self._accepted), 1))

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

    def note(self, reply: _Tokens, forbidden_top_token: int | None) -> None:
        """The last word on a place stands: in assisted decoding the draft's scores come first, then the model's."""
        if not reply:
            self._wanted.clear()
        if forbidden_top_token is None:
            self._wanted.pop(reply, None)
        else:
            self._wanted[reply] = forbidden_top_token


def _forbidden_top_tokens(scores: torch.Tensor, masked: torch.Tensor) -> list[int | None]:
    """Each row's top token, if no allowed token is as likely."""
    best, tokens = scores.max(dim=1)
    overridden = best > masked.max(dim=1).values
    return [None if token < 0 else token for token in tokens.masked_fill(~overridden, -1).tolist()]


def _stop_tokens(tokenizer: PreTrainedTokenizerBase, given: int | Iterable[int] | None) -> _Tokens:
    """A tokenizer names one stop token. Qwen stops on a second, which its tokenizer names as the padding."""
    if given is None:
        if tokenizer.eos_token_id is None:
            raise ValueError("the tokenizer has no eos_token, so a constrained turn could never end")
        given = [token for token in (tokenizer.eos_token_id, tokenizer.pad_token_id) if token is not None]
    tokens = tuple(dict.fromkeys([given] if isinstance(given, int) else given))
    if not tokens or not all(0 <= token < len(tokenizer) for token in tokens):
        raise ValueError(f"stop_tokens must be one or more of the tokenizer's token ids, not {given!r}")
    return tokens


def _unpack(bitmask: torch.Tensor) -> torch.Tensor:
    """One boolean a token. Plain torch, where xgrammar's kernels need Triton on CUDA and a compiler on a Mac."""
    shifts = torch.arange(_BITS_PER_WORD, dtype=bitmask.dtype, device=bitmask.device)
    return ((bitmask.unsqueeze(-1) >> shifts) & 1).flatten(1).bool()


@lru_cache(maxsize=4)
def _vocabulary(tokenizer: PreTrainedTokenizerBase, size: int, stop_tokens: _Tokens) -> xgrammar.TokenizerInfo:
    """Reading a vocabulary takes up to seconds. `size` is in the key because tokens can be added to a tokenizer.

    xgrammar would match a special token as the text that spells it. With no text it never fits, and that text is free.
    """
    read = xgrammar.TokenizerInfo.from_huggingface(tokenizer, stop_token_ids=list(stop_tokens))
    texts = list(read.decoded_vocab)
    for token_id, token in tokenizer.added_tokens_decoder.items():
        if token.special and token.content not in _TAGS and token_id < len(texts):
            texts[token_id] = b""
    return xgrammar.TokenizerInfo(texts, stop_token_ids=list(stop_tokens), add_prefix_space=read.add_prefix_space)


@lru_cache(maxsize=4)
def _compiler(tokenizer: PreTrainedTokenizerBase, size: int, stop_tokens: _Tokens) -> xgrammar.GrammarCompiler:
    vocabulary = _vocabulary(tokenizer, size, stop_tokens)
    return xgrammar.GrammarCompiler(vocabulary, cache_limit_bytes=_COMPILED_GRAMMAR_BYTES)


@lru_cache(maxsize=4)
def _spelling(tokenizer: PreTrainedTokenizerBase, size: int, stop_tokens: _Tokens) -> Spelling:
    pieces = _vocabulary(tokenizer, size, stop_tokens).decoded_vocab
    return Spelling(pieces, partial(tokenizer.encode, add_special_tokens=False), stop_tokens[0])
