"""How the scripted model ends a turn once the mask has refused all its texts."""

import string
from collections import Counter
from collections.abc import Callable

NEWLINE, _SPACE = "Ċ", "Ġ"  # As a byte-level tokenizer spells them.
_CLOSERS = [f"{NEWLINE}</parameter>{NEWLINE}</function>", f"{NEWLINE}</function>{NEWLINE}"]
_CHARACTERS = [*dict.fromkeys('>"}]1,:' + string.ascii_letters + string.digits + string.punctuation), _SPACE]


class WayOut:
    """Closes whatever is open. Each time that a mask comes back it tries another character, so it cannot circle."""

    def __init__(self) -> None:
        self._visits: Counter[int] = Counter()

    def next_piece(self, said: str, mask_state: int, allows: Callable[[str], bool]) -> str | None:
        if said.endswith("</parameter>"):
            self._visits.clear()
        for piece in _obvious_pieces(said):
            if allows(piece):
                return piece
        pieces = [piece for piece in (NEWLINE, *_CHARACTERS) if allows(piece)]
        if not pieces:
            return None
        self._visits[mask_state] += 1
        return pieces[(self._visits[mask_state] - 1) % len(pieces)]


def _obvious_pieces(said: str) -> list[str]:
    if said.rfind("<tool_call>") <= said.rfind("</tool_call>"):
        if said.rpartition("</think>")[2].lstrip(NEWLINE + _SPACE).startswith(("{", "[")):
            return []  # A JSON answer, in whose strings a tag would only be text.
        return ["<tool_call>"] if "</think>" in said else ["</think>", "<tool_call>"]
    if said.endswith(f"</function>{NEWLINE}"):
        return ["</tool_call>"]
    if said.endswith(f">{NEWLINE}") and said[said.rfind("<") :].startswith("<parameter="):
        return ["1"]
    begun = [(size, closer) for closer in _CLOSERS for size in range(1, len(closer)) if said.endswith(closer[:size])]
    return [closer[size] for size, closer in sorted(begun, key=lambda pair: -pair[0])]
