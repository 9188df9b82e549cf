"""The few things that the plugin must know about a tokenizer."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from hermes_xml.grammar import ReasoningState, reasoning_after
from hermes_xml.grammar.format.tags import CALL, THINK

_TAGS = (THINK.open, THINK.close, CALL.open, CALL.close)
_TAIL_TOKENS = 64


class Vocabulary:
    """Which tokens are special and which are the format's tags, and what a run of token ids says about a turn."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        tokens = tokenizer.get_vocab()
        added = getattr(tokenizer, "added_tokens_decoder", {})
        special = {*tokenizer.all_special_ids, *(index for index, token in added.items() if token.special)}
        tags = {tokens[tag] for tag in _TAGS if tag in tokens}
        self._think, self._end_think = tokens.get(THINK.open), tokens.get(THINK.close)
        self._turn_ends = special - tags
        self.has_think_tokens = self._think is not None and self._end_think is not None
        self.has_special_tags = bool(tags & special)

    def tail(self, token_ids: Sequence[int]) -> str:
        last = [token_ids[i] for i in range(max(0, len(token_ids) - _TAIL_TOKENS), len(token_ids))]
        return str(self._tokenizer.decode(last, skip_special_tokens=False))

    def reasoning_after(self, prompt_ids: Sequence[int] | None) -> ReasoningState:
        return reasoning_after(self.tail(prompt_ids)) if prompt_ids else "optional"

    def looks_cut(self, output_ids: Sequence[int]) -> bool:
        """For callers that are not told the finish reason: a turn that the model ended stops on a special token."""
        return bool(output_ids) and output_ids[-1] not in self._turn_ends

    def count_reasoning(self, output_ids: Sequence[int], state: ReasoningState) -> int:
        opened = bool(output_ids) and output_ids[0] == self._think
        if not self.has_think_tokens or not (state == "open" or (state == "optional" and opened)):
            return 0
        end = output_ids.index(self._end_think) if self._end_think in output_ids else len(output_ids)
        return end - opened


vocabulary_of = lru_cache(maxsize=8)(Vocabulary)
