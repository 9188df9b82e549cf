"""The speculative method `hermes_xml`, as vLLM's configuration sees it."""

from typing import Any

from vllm.v1.worker.gpu.spec_decode.speculator_config import SpeculatorConfig


class MethodConfig(SpeculatorConfig):  # type: ignore[misc]
    """Room for drafts in each step, and no model to make them."""

    base_method = "ngram"  # The built-in method that has no model either.
    speculator_class = "hermes_xml.server.drafts.no_head.NoHead"

    @classmethod
    def configure(cls, spec: Any) -> None:
        if spec.num_speculative_tokens is None:
            raise ValueError('the method hermes_xml needs "num_speculative_tokens", such as 3')
        super().configure(spec)
