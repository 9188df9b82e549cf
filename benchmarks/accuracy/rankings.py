"""What a model ranked first after each text, kept on disk.

Greedy decoding under any mask needs only this. So the levels share every step up to their first difference, bit for
bit, and a run after a change to the grammar computes only the steps that are new.
"""

import hashlib
import json
from pathlib import Path

from benchmarks.accuracy.packed_model import Tokens


class Rankings:
    """The best next tokens, best first, for the sequences that follow one prefix in one model."""

    def __init__(self, folder: Path, model: str, prefix: Tokens) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{_digest((model, prefix))}.jsonl"
        self._path.touch()
        self._known: dict[str, list[int]] = {}
        for line in self._path.read_text().splitlines():
            if line.endswith("}"):  # An interrupted run may have left half a line.
                self._known |= json.loads(line)

    def after(self, tokens: Tokens) -> list[int]:
        return self._known.get(_digest(tokens), [])

    def add(self, tokens: Tokens, ranking: list[int]) -> None:
        """What was known keeps its order, since another batch may round a near tie the other way."""
        key = _digest(tokens)
        self._known[key] = list(dict.fromkeys(self.after(tokens) + ranking))
        with self._path.open("a") as file:
            file.write("\n" + json.dumps({key: self._known[key]}, separators=(",", ":")))


def _digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=12).hexdigest()
