"""The rules that a request's Lark names with `@`, as Lark cannot state them."""

import json
from functools import lru_cache

import xgrammar

from hermes_xml.grammar.format.markup import PROSE_EXCLUDES, THINK_CLOSE, VALUE_EXCLUDES
from hermes_xml.logits.json_string import json_string_ebnf


@lru_cache(maxsize=8)
def free_text_rules(special_tokens: tuple[str, ...]) -> dict[str, xgrammar.Grammar]:
    """The rules that mask.lark and strings.py name with `@`. Free text is fast only as a TagDispatch."""

    def until(*excludes: str) -> xgrammar.Grammar:
        listed = ", ".join(map(json.dumps, excludes))
        return xgrammar.Grammar.from_ebnf(f"root ::= TagDispatch(loop_after_dispatch=false, excludes=({listed}))")

    return {
        "prose": until(*PROSE_EXCLUDES, "\n</param", "```"),
        "short_code": until("```"),
        "long_code": until("````"),
        "thought": until(*PROSE_EXCLUDES, "\n</param", THINK_CLOSE),
        "value": until(*VALUE_EXCLUDES, *special_tokens),
        "after_bracket": until(*VALUE_EXCLUDES, *special_tokens, "/parameter>\n"),
        "json_string": xgrammar.Grammar.from_ebnf(json_string_ebnf(special_tokens)),
    }
