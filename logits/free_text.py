"""The rules that a request's Lark names with `@`, as xgrammar's Lark cannot state them."""

import json
from functools import lru_cache

import xgrammar

from hermes_xml.grammar.rules.free_text import JSON_STRING, free_texts
from hermes_xml.logits.json_string import json_string_ebnf


@lru_cache(maxsize=8)
def free_text_rules(special_tokens: tuple[str, ...], reasons: bool, markup_only: bool) -> dict[str, xgrammar.Grammar]:
    """A grammar for each name. The arguments are those of `free_texts`."""
    texts = free_texts(special_tokens, reasons, markup_only)
    rules = {name: _until(*text.excludes) for name, text in texts.items()}
    return rules | {JSON_STRING: xgrammar.Grammar.from_ebnf(json_string_ebnf(special_tokens))}


def _until(*excludes: str) -> xgrammar.Grammar:
    """Any text that holds none of `excludes`. Free text is fast only as a TagDispatch."""
    listed = ", ".join(map(json.dumps, excludes))
    return xgrammar.Grammar.from_ebnf(f"root ::= TagDispatch(loop_after_dispatch=false, excludes=({listed}))")
