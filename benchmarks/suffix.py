"""A model of vLLM 0.35's `suffix` drafter at its defaults, quick enough to replay millions of tokens.

vLLM's is a Triton kernel, which a CPU can only interpret. tests/runner/test_drafts_suffix.py holds the two together.
This one keys its index on the tokens themselves, so it is spared vLLM's hash collisions.
"""

from typing import NamedTuple

from hermes_xml.server.cpu.sequence import MAX_DEPTH, longest_match, padded

_CORPUS_TOKENS = 2**20
_KEY_LENGTHS = (2, 4)
_SLOTS = 8
_PROMPT_CONTEXT = 3


class _Place(NamedTuple):
    """A token of a finished reply. Later ones sort last."""

    age: int
    """The tokens that the corpus had taken before it."""
    reply: str
    position: int


class Suffix:
    """One server's drafter. Tokens are characters, as `as_text` gives them."""

    def __init__(self) -> None:
        self._slots: list[dict[str, _Place]] = [{} for _ in range(_SLOTS)]
        self._replies = self._tokens = 0

    def remember(self, prompt: str, output: str) -> None:
        """Add a finished reply to the corpus. It takes one of the slots of each of its keys, in turn."""
        reply, slot = prompt[-_PROMPT_CONTEXT:] + output, self._slots[self._replies % _SLOTS]
        for position in range(min(_KEY_LENGTHS), len(reply)):
            place = _Place(self._tokens + position, reply, position)
            for length in _KEY_LENGTHS:
                if length <= position:
                    slot[reply[position - length : position]] = place
        self._replies += 1
        self._tokens += len(reply) + 1

    def drafts(self, history: str, count: int) -> list[int]:
        """The longer match wins: the request's own, or the corpus's."""
        own_length, end = longest_match(history)
        drafts = history[end : end + count]
        matches = self._matches(history) if own_length < MAX_DEPTH else {}
        if max(matches.values(), default=0) > own_length:
            _, length, chain = max(_vote(matches, length, count) for length in set(matches.values()))
            drafts = chain if length > own_length else drafts
        return padded(drafts, history, count)

    def _matches(self, history: str) -> dict[_Place, int]:
        """Each place that the index has for the end of `history`, and how far back it matches."""
        keys = [history[-length:] for length in _KEY_LENGTHS]
        places = {slot[key] for slot in self._slots for key in keys if key in slot}
        backwards = history[: -MAX_DEPTH - 1 : -1]
        return {place: _matched(place, backwards) for place in places if self._tokens - place.age <= _CORPUS_TOKENS}


def _matched(place: _Place, backwards: str) -> int:
    length, limit = min(_KEY_LENGTHS), min(place.position, len(backwards))
    while length < limit and place.reply[place.position - length - 1] == backwards[length]:
        length += 1
    return length


def _vote(matches: dict[_Place, int], length: int, count: int) -> tuple[float, int, str]:
    """The places that match `length` tokens or more vote on each draft. The newest breaks a tie."""
    newest_first = sorted((place for place in matches if matches[place] >= length), reverse=True)
    alive = [place.reply[place.position : place.position + count] for place in newest_first]
    chain, votes = "", 0
    for depth in range(count):
        column = [rest[depth] for rest in alive if depth < len(rest)]
        if not column:
            break
        chain += max(column, key=column.count)
        alive = [rest for rest in alive if rest.startswith(chain)]
        votes += len(alive)
    return votes / len(newest_first), length, chain
