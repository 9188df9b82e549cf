"""What the scheduler tells the worker of one request's next tokens.

The scheduler may not know the result of the step in flight, so an offer starts at the last token that it does know.
Only the worker can tell how far the request has come since, and so which of the tokens are the drafts:

    known   in flight          drafts
    `<`     `function` `=get`  `_time` `>` `\\n`
"""

from typing import Any, NamedTuple

_ATTRIBUTE = "hermes_xml_offers"


class DraftOffer(NamedTuple):
    length: int
    """The request's length, prompt and output, as the scheduler knows it."""
    tokens: list[int]
    """Its last known token, then the guesses."""
    insist: int
    """How many of the guesses stand against a draft head that says otherwise."""

    def padded(self, size: int) -> list[int]:
        return (self.tokens + self.tokens[-1:] * size)[:size]

    def choose(self, length: int, last_token: int, own: list[int]) -> list[int]:
        """The drafts for a request that has come this far, given the worker's `own`. `device` does this on tensors."""
        ahead = length - self.length
        if not 0 <= ahead < self.insist or self.tokens[ahead] != last_token:
            return own
        ours = self.padded(ahead + 1 + len(own))[ahead + 1 :]
        insisted = self.insist - ahead
        return own if own[:insisted] == ours[:insisted] else ours


def attach_offers(scheduler_output: Any, offers: dict[str, DraftOffer]) -> None:
    """vLLM pickles its scheduler's output for a worker in another process, so an attribute travels with it."""
    setattr(scheduler_output, _ATTRIBUTE, offers)


def offers_in(scheduler_output: Any) -> dict[str, DraftOffer]:
    return getattr(scheduler_output, _ATTRIBUTE, {})
