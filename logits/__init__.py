"""A request's grammar as an xgrammar mask. The names load on first use, since xgrammar brings torch with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hermes_xml.logits.mask import Mask, build_mask
    from hermes_xml.logits.processor import ToolCallLogitsProcessor

__all__ = ["Mask", "ToolCallLogitsProcessor", "build_mask"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_module(f"{__name__}.requirement").require_xgrammar()
    return getattr(import_module(f"{__name__}.{'processor' if name == 'ToolCallLogitsProcessor' else 'mask'}"), name)
