"""A patch wraps one function of vLLM's. It is found by name and parameters, never by a version number.

@patch("vllm.module:Class.method", takes=("request",), vital=False, loss="what users lose without it")
def _do_more(method: Function) -> Function:
    @wraps(method)
    def wrapper(self, request): ...
    return wrapper
"""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from threading import RLock
from types import ModuleType
from typing import Any, Literal

from hermes_xml.protocol.xargs import read_switch
from hermes_xml.server import symbols
from hermes_xml.server.log import logger

ALLOW_MISSING = "HERMES_XML_ALLOW_MISSING_PATCHES"

Function = Callable[..., Any]

Stage = Literal["plugin", "api", "engine", "worker"]
"""When a patch is applied. `plugin`: in every process of any server, as vLLM loads its plugins. `api`: in an API server
that uses our tool parser, as it starts. `engine` and `worker`: in those processes, when first needed.
"""


@dataclass(frozen=True, kw_only=True)
class Patch:
    """A wrapper, where it goes, and what it relies on."""

    wrap: Callable[[Function], Function]
    targets: tuple[str, ...]
    """Where the function stands in each version. The first that exists is wrapped."""
    takes: tuple[str, ...]
    """The function's parameters that the wrapper relies on."""
    uses: tuple[str, ...]
    """The private attributes that it relies on."""
    loss: str
    """What is lost if any of those is missing."""
    vital: bool
    """Without it a call may be unmasked, lost or wrong, so the server must not start."""
    stage: Stage
    needed: Callable[[], bool]
    """A test for the fault that the patch works around, where not every version has it."""
    provides: str | None
    """A name by which other code may ask whether the patch is in place."""

    def apply(self) -> None:
        """Wrap the function, once. If vLLM is not as we know it, log the loss."""
        with _lock:  # an engine's input thread and its worker may get here together
            if self in applied or self in _failures or not self.needed():
                return
            target = next((symbol for symbol in self.targets if symbols.find(symbol)), self.targets[0])
            if missing := self._missing(target):
                _failures[self] = f"this vLLM has no {missing}, so {self.loss}"
                logger.error("hermes-xml: %s.", _failures[self])
                return
            self._wrap(target)
            applied[self] = target

    def _missing(self, target: str) -> str | None:
        function = symbols.find(target)
        if not symbols.takes(function, *self.takes):
            module = getattr(function, "__module__", None) or "vllm"
            culprit = "" if module.startswith("vllm") else f" ({module} has replaced it)"
            return f"{target.split(':')[1]}({', '.join(self.takes)}){culprit}"
        return next((symbol.split(":")[1] for symbol in self.uses if not symbols.has_attribute(symbol)), None)

    def _wrap(self, target: str) -> None:
        owner, name = symbols.split_symbol(target)
        original = inspect.getattr_static(owner, name)
        if isinstance(original, classmethod | staticmethod):
            setattr(owner, name, type(original)(self.wrap(original.__func__)))
        else:
            setattr(owner, name, self.wrap(getattr(owner, name)))


applied: dict[Patch, str] = {}
"""The patches that are in place in this process, each with the symbol that it wraps."""
_failures: dict[Patch, str] = {}
_lock = RLock()


def patch(
    *targets: str,
    loss: str,
    vital: bool,
    takes: tuple[str, ...] = (),
    uses: tuple[str, ...] = (),
    stage: Stage = "api",
    needed: Callable[[], bool] = lambda: True,
    provides: str | None = None,
) -> Callable[[Callable[[Function], Function]], Patch]:
    """Make a `Patch` of a function that takes vLLM's own and returns its replacement."""
    return lambda wrap: Patch(
        wrap=wrap,
        targets=targets,
        takes=takes,
        uses=uses,
        loss=loss,
        vital=vital,
        stage=stage,
        needed=needed,
        provides=provides,
    )


def apply_patches(stage: Stage, *modules: ModuleType) -> None:
    """Apply these modules' patches for a stage, in the order written. A later one wraps an earlier one."""
    for module in modules:
        for value in list(vars(module).values()):
            if isinstance(value, Patch) and value.stage == stage:
                value.apply()


def compat_modules(process: Literal["api", "engine"]) -> list[ModuleType]:
    """Oldest first, so that a later patch wraps an earlier one. The engine's include its workers'."""
    compat = import_module(f"{__package__}.compat")
    names = (module.name for module in iter_modules(compat.__path__) if module.name.endswith(process))
    return [import_module(f"{compat.__name__}.{name}") for name in names]


def is_patched(name: str) -> bool:
    return any(each.provides == name for each in applied)


def vital_failures() -> list[str]:
    return [failure for each, failure in _failures.items() if each.vital]


def require_vital_patches() -> None:
    """Fail closed: a server that only seems to mask its calls is worse than one that does not start."""
    is_allowed = read_switch(ALLOW_MISSING, os.environ.get(ALLOW_MISSING) or "0")
    if vital_failures() and not is_allowed:
        raise RuntimeError(
            f"hermes-xml refuses to start: {'; '.join(vital_failures())}. Another plugin or patch may have changed "
            f"vLLM, or this version is too new. To start regardless, set {ALLOW_MISSING}=1."
        )
