"""The mask ends a loop, and closes reasoning that nears the token limit or has spent its thinking budget.

`api` asks for that with a request, and `engine` wraps the request's matcher. A worker only has to leave the budget be.
"""

from typing import Any


def hide_budget_from_sampler(params: Any) -> None:
    """vLLM's sampler would force `</think>` with no regard for a call, and again after a `<think>` in an argument.

    Only a worker can do this: a patched `SamplingParams.__post_init__` sets the budget anew in each process.
    """
    params.thinking_token_budget = None
