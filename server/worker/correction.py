"""A correction of one request's drafts, on its way from the scheduler to the worker."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from vllm.v1.core.sched.output import SchedulerOutput

Tokens = tuple[int, ...]

_ATTRIBUTE = "hermes_xml_corrections"


class Correction(NamedTuple):
    """What the scheduler tells the worker of one request's markup, for it to correct the drafts.

    The scheduler prepares a step while the last one runs, so it does not know that step's tokens. It lists each way in
    which the markup can go on from the last token that it does know. The worker takes the one that fits:

        known   in flight            drafts
        `<`     `function` `=get`    `_time` `>` `\\n`
    """

    length: int
    """The request's length, prompt and output, as the scheduler knows it."""
    continuations: tuple[Tokens, ...]
    """Each way in which the markup can go on from there, the likeliest first."""
    min_match: int
    """So many tokens of one must match before its rest is certain. In a value, `</` may begin any tag."""

    def apply(self, tokens: Sequence[int], drafts: list[int]) -> list[int]:
        """The drafts for a request that has these tokens by now. They stay up to the first that no continuation has."""
        written = list(tokens[self.length :])
        matched = [_common_length(each, written + drafts) for each in self.continuations]
        if max(matched) < max(len(written), self.min_match):
            return drafts
        certain = self.continuations[matched.index(max(matched))][len(written) :][: len(drafts)]
        return [*certain, *drafts[len(certain) :]]


def _common_length(first: Sequence[int], second: Sequence[int]) -> int:
    same = [one == other for one, other in zip(first, second, strict=False)]
    return [*same, False].index(False)


def attach_corrections(scheduler_output: SchedulerOutput, corrections: dict[str, Correction]) -> None:
    """vLLM pickles its scheduler's output for a worker in another process, so an attribute travels with it."""
    setattr(scheduler_output, _ATTRIBUTE, corrections)


def corrections_in(scheduler_output: SchedulerOutput) -> dict[str, Correction]:
    return getattr(scheduler_output, _ATTRIBUTE, {})
