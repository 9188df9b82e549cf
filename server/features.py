"""What the installed vLLM can do, found by trying and never by its version number."""

from functools import cache
from types import SimpleNamespace
from typing import Any

from hermes_xml.server.patch import is_patched
from hermes_xml.server.symbols import XGRAMMAR_MODULE, find


def makes_all_tools_strict(parser_class: Any) -> bool:
    """Whether the server runs with `--tool-strict-level parameter`."""
    return getattr(getattr(parser_class, "tool_strict_level", None), "name", None) == "PARAMETER"


@cache
def can_ignore_eos() -> bool:
    """Whether a masked request may go on past its end of turn. Up to 0.28, vLLM fails it there with a 500."""
    accept_tokens = find(f"{XGRAMMAR_MODULE}:XgrammarGrammar.accept_tokens")
    try:
        return bool(accept_tokens(SimpleNamespace(_is_terminated=True), "", []))
    except (AttributeError, TypeError):  # rewritten since 0.35, which allows it
        return True


def filters_special_tokens() -> bool:
    """Whether vLLM itself keeps special tokens from a plain grammar. It shows them to a structural tag."""
    return find(f"{XGRAMMAR_MODULE}:XgrammarBackend._filter_special_tokens") is not None


def hides_special_tokens(*, in_structural_tag: bool) -> bool:
    """Whether the engine keeps special tokens from a grammar, which would else match them as text."""
    return not in_structural_tag if filters_special_tokens() else is_patched("hidden special tokens")
