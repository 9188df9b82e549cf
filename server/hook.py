"""A hook wraps one function of vLLM's. It is found by name and parameters, never by a version number.

@hook("vllm.module:Class.method", takes=("request",), loss="what users lose without it")
def _do_more(method: Function) -> Function:
    @wraps(method)
    def wrapper(self, request): ...
    return wrapper
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from threading import RLock
from types import ModuleType
from typing import Any, Literal

from hermes_xml.server import places
from hermes_xml.server.log import logger

Function = Callable[..., Any]

Stage = Literal["plugin", "api", "engine", "worker", "overrides", "thinking_budget"]
"""When a hook is put in. `plugin`: in every process of any server, as vLLM loads its plugins. `api`: in an API server
that uses our tool parser, as it starts. `engine` and `worker`: in those processes, when first needed. The last two:
in both of those, at the first request that asks for that package.
"""


@dataclass(frozen=True, kw_only=True)
class Hook:
    """A wrapper, where it goes, and what it relies on."""

    wrap: Callable[[Function], Function]
    targets: tuple[str, ...]
    """Where the function stands in each version. The first that exists is wrapped."""
    takes: tuple[str, ...]
    """The function's parameters that the wrapper relies on."""
    uses: tuple[str, ...]
    """The places of the private attributes that it relies on."""
    loss: str
    """What is lost if any of those is missing, for the log."""
    stage: Stage
    needed: Callable[[], bool]
    """A test for the fault that the hook mends, where not every version has it."""
    provides: str | None
    """A name by which other code may ask whether the hook is in place."""

    def install(self) -> bool:
        """Wrap the function, once. If vLLM is not as we know it, log the loss."""
        with _lock:  # an engine's input thread and its worker may get here together
            if self not in _tried:
                _tried[self] = self.needed() and self._wrap_target()
            return _tried[self]

    def _wrap_target(self) -> bool:
        target = next((place for place in self.targets if places.find(place)), self.targets[0])
        if missing := self._missing(target):
            logger.error("hermes-xml: this vLLM has no %s, so %s.", missing, self.loss)
            return False
        owner, name = places.split_place(target)
        original = inspect.getattr_static(owner, name)
        if isinstance(original, classmethod):
            setattr(owner, name, classmethod(self.wrap(original.__func__)))
        else:
            setattr(owner, name, self.wrap(original))
        return True

    def _missing(self, target: str) -> str | None:
        if not places.takes(places.find(target), *self.takes):
            return f"{target.split(':')[1]}({', '.join(self.takes)})"
        return next((place.split(":")[1] for place in self.uses if not places.has_attribute(place)), None)


_tried: dict[Hook, bool] = {}
_lock = RLock()


def hook(
    *targets: str,
    loss: str,
    takes: tuple[str, ...] = (),
    uses: tuple[str, ...] = (),
    stage: Stage = "api",
    needed: Callable[[], bool] = lambda: True,
    provides: str | None = None,
) -> Callable[[Callable[[Function], Function]], Hook]:
    """Make a `Hook` of a function that takes vLLM's own and returns its replacement."""
    return lambda wrap: Hook(
        wrap=wrap, targets=targets, takes=takes, uses=uses, loss=loss, stage=stage, needed=needed, provides=provides
    )


def install_hooks(stage: Stage, *modules: ModuleType) -> None:
    """Put in these modules' hooks for a stage, in the order written. A later one wraps an earlier one."""
    for module in modules:
        for value in list(vars(module).values()):
            if isinstance(value, Hook) and value.stage == stage:
                value.install()


def is_provided(name: str) -> bool:
    return any(installed and each.provides == name for each, installed in _tried.items())
