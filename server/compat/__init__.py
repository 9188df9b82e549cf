"""What older vLLMs need. A file is named for the last version that needs it, and for the process that it patches."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Literal


def compat_modules(process: Literal["api", "engine"]) -> list[ModuleType]:
    """Oldest first, so that a later patch wraps an earlier one. The engine's include its workers'."""
    names = (module.name for module in iter_modules(__path__) if module.name.endswith(process))
    return [import_module(f"{__name__}.{name}") for name in names]
