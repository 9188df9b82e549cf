"""What the random model says, and the table of tokens from which its worker reads that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models

from benchmarks.scripted.vocabulary import END_OF_TURN, load_tokenizer

TABLE_FILE = "scripts.npy"
FIRST_CHOICE, SECOND_CHOICE, DRAFT = range(3)
"""The table's first axis. The others are the script, and the position in the reply."""

_DRAFT_HIT_RATE = 0.8
_WRONG_DRAFT = "~"


@dataclass(frozen=True)
class Script:
    """A reply. The model goes by position alone, so after a mask has changed a token it goes on with the next."""

    text: str
    slip: tuple[str, str] | None = None
    """Two texts of one token each. In place of the first's last occurrence, the model prefers the second."""

    def tokens(self, slips: bool = False) -> list[str]:
        """As Qwen's vocabulary spells them."""
        if self.slip is None:
            return _split(self.text + END_OF_TURN)
        right, wrong = self.slip
        before, _, after = self.text.rpartition(right)
        (token,) = _split(wrong if slips else right)
        return [*_split(before), token, *_split(after + END_OF_TURN)]


def script_table(scripts: Sequence[Script], tokenizer: Tokenizer) -> NDArray[np.int64]:
    ids: dict[str, int] = tokenizer.get_vocab()
    longest = max(len(script.tokens()) for script in scripts)
    table = np.full((3, len(scripts), longest), ids[END_OF_TURN], np.int64)
    for number, script in enumerate(scripts):
        for choice, tokens in ((FIRST_CHOICE, script.tokens(slips=True)), (SECOND_CHOICE, script.tokens())):
            table[choice, number, : len(tokens)] = [ids[token] for token in tokens]
    hits = np.random.default_rng(0).random(table[DRAFT].shape) < _DRAFT_HIT_RATE
    table[DRAFT] = np.where(hits, table[FIRST_CHOICE], ids[_WRONG_DRAFT])
    return table


def trimmed_tokenizer(scripts: Sequence[Script]) -> Tokenizer:
    """Bytes, and those of Qwen's tokens that the scripts have. Triton's interpreter is slow on all 248k."""
    tokenizer = Tokenizer.from_str(load_tokenizer("small").to_str())
    vocabulary = tokenizer.get_vocab()
    for script in scripts:
        for token in (*script.tokens(), *script.tokens(slips=True)):
            vocabulary.setdefault(token, len(vocabulary))
    tokenizer.model = models.BPE(vocabulary, [])
    return tokenizer


def _split(text: str) -> list[str]:
    return list(load_tokenizer("qwen").encode(text, add_special_tokens=False).tokens)
