"""vLLM's own speculators, under the names that `methods` gives. So only a worker that corrects drafts is patched."""

from vllm.v1.worker.gpu.spec_decode.mtp.speculator import MTPSpeculator
from vllm.v1.worker.gpu.spec_decode.suffix.speculator import SuffixSpeculator

from hermes_xml.server.drafts import worker
from hermes_xml.server.patch import apply_patches

__all__ = ["MTPSpeculator", "SuffixSpeculator"]

apply_patches("worker", worker)
