"""Drafts from a request's tools, for the model to verify. docs/drafts.md says how to use them.

`start_up` decides whether a server has them. In its API server `sending` sends each request's tools along; in its
engine `scheduler` asks the `predictor` and makes offers; in its worker `device` turns the offers into drafts.
"""

from typing import Any

__all__: list[str] = []

METHOD = "hermes_xml"
SCHEDULER = f"{__name__}.scheduler.DraftingScheduler"
OUTLINE = "hermes_xml_outline"
"""The key of a request's outline in the `extra_args` that reach the engine."""


def has_no_head(config: Any) -> bool:
    """Whether a vLLM configuration has our method, so that nothing else makes drafts."""
    return getattr(config.speculative_config, "custom_method", None) == METHOD
