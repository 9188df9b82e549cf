"""A step's output with its overrides, on the way from a worker to the scheduler."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from vllm.v1.outputs import ModelRunnerOutput

ALLOWED = -1
"""In place of a top token that the mask allowed."""

Overrides = dict[int, int]
"""The forbidden top token, by its position among the tokens that a request got in this step."""


@dataclasses.dataclass
class OutputWithOverrides(ModelRunnerOutput):  # type: ignore[misc]
    """A subclass, since vLLM's class may have slots. Pickle carries it from a worker's process."""

    overrides: dict[str, Overrides] = dataclasses.field(default_factory=dict)
    """An entry for each request whose logits were seen."""


def with_overrides(output: Any, forbidden: Mapping[str, Sequence[int]]) -> Any:
    """`forbidden` has an entry for each of a request's rows of logits. Rows past a rejected draft do not count."""
    overrides: dict[str, Overrides] = {}
    for name, tokens in zip(output.req_ids, output.sampled_token_ids, strict=False):
        if name in forbidden:
            accepted = forbidden[name][: len(tokens)]
            overrides[name] = {position: token for position, token in enumerate(accepted) if token != ALLOWED}
    fields = {field.name: getattr(output, field.name) for field in dataclasses.fields(output) if field.init}
    return OutputWithOverrides(**fields, overrides=overrides)
