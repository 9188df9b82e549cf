"""The few things that the plugin must know about a tokenizer."""

import re
from collections.abc import Sequence
from functools import lru_cache

from hermes_xml.grammar import ReasoningState, reasoning_after
from hermes_xml.grammar.format.tags import CALL, THINK
from hermes_xml.server.vllm_types import Tokenizer

_TAGS = (THINK.open, THINK.close, CALL.open, CALL.close)
_TAIL_TOKENS = 64
_NUMBERED = re.compile(r"(\D{5,})\d")


class Vocabulary:
    """Which tokens are special and which are the format's tags, and what a run of token ids says about a turn."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        tokens = tokenizer.get_vocab()
        added = getattr(tokenizer, "added_tokens_decoder", {})
        special = {*tokenizer.all_special_ids, *(index for index, token in added.items() if token.special)}
        tags = {tokens[tag] for tag in _TAGS if tag in tokens}
        self._think, self._end_think = tokens.get(THINK.open), tokens.get(THINK.close)
        self.markers = {token: text for text, token in tokens.items() if token in special and token not in tags}
        """The special tokens with their texts, but for the format's own tags, which some vocabularies make special."""
        self.marker_stems = tuple(sorted(set(map(_stem, self.markers.values()))))
        """What the text of each marker begins with."""
        self.has_think_tokens = self._think is not None and self._end_think is not None
        self.has_special_tags = bool(tags & special)

    def tail(self, token_ids: Sequence[int], count: int = _TAIL_TOKENS) -> str:
        last = [token_ids[i] for i in range(max(0, len(token_ids) - count), len(token_ids))]
        return str(self._tokenizer.decode(last, skip_special_tokens=False))

    def reasoning_after(self, prompt_ids: Sequence[int] | None) -> ReasoningState:
        """Read from the prompt's whole last turn, which is long when the request continues a message."""
        if not prompt_ids:
            return "optional"
        return reasoning_after(self.tail(prompt_ids, max(self._last_turn_length(prompt_ids), _TAIL_TOKENS)))

    def last_turn(self, prompt_ids: Sequence[int] | None) -> str:
        return self.tail(prompt_ids, self._last_turn_length(prompt_ids)) if prompt_ids else ""

    def _last_turn_length(self, prompt_ids: Sequence[int]) -> int:
        backwards = enumerate(reversed(prompt_ids), start=1)
        return next((count for count, token in backwards if token in self.markers), 0)

    def reasoning_in_prompt(self, prompt_ids: Sequence[int]) -> int:
        """The tokens after the last `<think>` of a prompt that ends inside the reasoning."""
        if not self.has_think_tokens:
            return 0
        return next((count for count, token in enumerate(reversed(prompt_ids)) if token == self._think), 0)

    def looks_cut(self, output_ids: Sequence[int]) -> bool:
        """For callers that are not told the finish reason: a turn that the model ended stops on a special token."""
        return bool(output_ids) and output_ids[-1] not in self.markers

    def count_reasoning(self, output_ids: Sequence[int], state: ReasoningState) -> int:
        opened = bool(output_ids) and output_ids[0] == self._think
        if not self.has_think_tokens or not (state == "open" or (state == "optional" and opened)):
            return 0
        end = output_ids.index(self._end_think) if self._end_think in output_ids else len(output_ids)
        return end - opened


def _stem(text: str) -> str:
    """`<|reserved_12|>` is `<|reserved_`. There may be hundreds of those, and each would slow the mask."""
    numbered = _NUMBERED.match(text)
    return numbered[1] if numbered else text


vocabulary_of = lru_cache(maxsize=8)(Vocabulary)
