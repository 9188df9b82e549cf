"""What this environment's vLLM can do, known without the seconds that importing it takes."""

from importlib.metadata import version

from packaging.version import Version


def vllm_before(release: str) -> bool:
    return Version(version("vllm")) < Version(release)


def can_draft_from_tools() -> bool:
    return not vllm_before("0.35")
