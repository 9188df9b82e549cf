"""Lift a request's thinking budget once its reasoning has ended.

vLLM's sampler starts the budget again at any later `<think>`, even inside an argument, and then forces `</think>` into
that argument. The `engine` says when the reasoning has ended, so that every rank's `worker` lifts it at the same step.
"""

from collections.abc import Sequence
from typing import Any

from hermes_xml.server.extra_args import instruction

LOSS = "a thinking budget may force its closing tag into an argument"

REASONING_AT_START = "hermes_xml_reasoning"
"""An instruction for a request with tools and a budget: where its prompt leaves the model."""

PAST_REASONING = "hermes_xml_past_reasoning"
"""An attribute of the scheduler's output: which of its requests have no more use for their budget."""


def is_guarded(params: Any) -> bool:
    return instruction(params, REASONING_AT_START) is not None


def past_reasoning(scheduler_output: Any) -> Sequence[str]:
    return getattr(scheduler_output, PAST_REASONING, ())
