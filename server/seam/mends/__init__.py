"""What older vLLMs need, in a file named for the last version that needs it. To drop a version, delete its file."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType


def all_mends() -> list[ModuleType]:
    """Oldest first, so that a later mend wraps an earlier one."""
    return [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
