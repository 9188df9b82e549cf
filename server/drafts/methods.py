"""Our speculative methods, as vLLM's configuration sees them. Each is one of vLLM's own, with all of its options."""

from typing import Any

from vllm.v1.worker.gpu.spec_decode.mtp.config import MTPSpeculatorConfig
from vllm.v1.worker.gpu.spec_decode.suffix.config import SuffixSpeculatorConfig


class SuffixConfig(SuffixSpeculatorConfig):  # type: ignore[misc]
    speculator_class = "hermes_xml.server.drafts.speculators.SuffixSpeculator"

    @classmethod
    def configure(cls, spec: Any) -> None:
        if spec.num_speculative_tokens is None:  # vLLM's default of 8 costs a hybrid model 8 more states a request.
            raise ValueError('the method hermes_xml needs "num_speculative_tokens", such as 3')
        super().configure(spec)


class MtpConfig(MTPSpeculatorConfig):  # type: ignore[misc]
    speculator_class = "hermes_xml.server.drafts.speculators.MTPSpeculator"
