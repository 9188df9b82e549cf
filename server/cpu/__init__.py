"""A vLLM platform that runs the official wheel with no GPU, for trying and testing.

Routes, scheduler, structured output and draft validation are vLLM's own; transformers does the forward pass.
"""

import os

__all__ = ["CPU_VARIABLE", "is_needed", "platform"]

CPU_VARIABLE = "HERMES_XML_CPU"


def platform() -> str | None:
    """The `vllm.platform_plugins` entry point. vLLM allows one active plugin, so this one waits to be asked."""
    return "hermes_xml.server.cpu.device.CpuPlatform" if os.environ.get(CPU_VARIABLE) == "1" else None


def is_needed() -> bool:
    """True if it is asked for, or if vLLM finds no device that it was built for."""
    if platform():
        return True
    from vllm.platforms import current_platform

    return bool(current_platform.is_unspecified())
