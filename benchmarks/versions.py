"""What this environment's vLLM can do, known without the seconds that importing it takes."""

from importlib.metadata import version

from packaging.version import Version


def can_draft_from_tools() -> bool:
    return Version(version("vllm")) >= Version("0.35")
