"""Replay a known output through a source of drafts, and count the forward passes that it would take."""

from collections.abc import Sequence
from typing import Protocol

from hermes_xml.server.drafts.predictor import Drafts
from hermes_xml.server.drafts.predictor_lookup import Lookup

DRAFTS = 3


class Drafter(Protocol):
    @property
    def worth_waiting(self) -> bool: ...
    def extend(self, tokens: Sequence[int]) -> None: ...
    def drafts(self, limit: int) -> Drafts: ...


class LookupAlone:
    """The baseline: n-gram lookup of one token or more, at every step, as a drafter in the worker would do it."""

    worth_waiting = True

    def __init__(self, prompt: Sequence[int]) -> None:
        self._lookup = Lookup(prompt)

    def extend(self, tokens: Sequence[int]) -> None:
        self._lookup.extend(tokens)

    def drafts(self, limit: int) -> Drafts:
        return Drafts(self._lookup.drafts(limit))


def count_passes(drafter: Drafter, output: Sequence[int]) -> int:
    """A pass gives the drafts that were right, and one token more. The first reads the prompt, and has no drafts.

    As under async scheduling, whether to wait for a pass is decided before its tokens are known, and a pass that was
    not waited for is followed by one with no drafts.
    """
    position, passes, waited = 0, 0, False
    while position < len(output):
        drafts = drafter.drafts(DRAFTS).tokens if waited else []
        waited = drafter.worth_waiting
        taken = output[position : position + _right(drafts, output, position) + 1]
        drafter.extend(taken)
        position += len(taken)
        passes += 1
    return passes


def count_passes_behind(drafter: Drafter, output: Sequence[int]) -> int:
    """The same for an engine that never waits, as beside a request that writes prose.

    It guesses from the tokens before the pass in flight, and keeps the rest of a guess whose start that pass bore out.
    """
    position, passes, in_flight = 0, 0, list[int]()
    while position < len(output):
        guess = drafter.drafts(2 * DRAFTS + 1).tokens if in_flight and drafter.worth_waiting else []
        borne_out = guess[len(in_flight) - 1 :][:1] == in_flight[-1:]
        drafts = guess[len(in_flight) :][:DRAFTS] if borne_out else []
        drafter.extend(in_flight)
        in_flight = list(output[position : position + _right(drafts, output, position) + 1])
        position += len(in_flight)
        passes += 1
    return passes


def sure_runs(drafter: Drafter, output: Sequence[int]) -> list[int]:
    """For each position, how many sure drafts would be right there."""
    runs = []
    for position, token in enumerate(output):
        tokens, sure = drafter.drafts(DRAFTS)
        runs.append(_right(tokens[:sure], output, position))
        drafter.extend([token])
    return runs


def expected_steps(sure: list[int], acceptance: float) -> float:
    """Forward passes for an output, when each checks three drafts: first the sure ones, then a draft head's."""
    steps = [0.0] * (len(sure) + DRAFTS + 1)
    for position in reversed(range(len(sure))):
        reached, steps[position] = 1.0, 1.0
        for accepted in range(DRAFTS + 1):
            next_too = 0 if accepted == DRAFTS else 1 if accepted < sure[position] else acceptance
            steps[position] += reached * (1 - next_too) * steps[position + accepted + 1]
            reached *= next_too
    return steps[0]


def _right(drafts: list[int], output: Sequence[int], position: int) -> int:
    pairs = list(zip(drafts, output[position : position + len(drafts)], strict=False))
    return next((count for count, (draft, real) in enumerate(pairs) if draft != real), len(pairs))
