"""The rules that a request's Lark names with `@`, as Lark cannot state them."""

import json
from functools import lru_cache

import xgrammar

from hermes_xml.grammar.format.markup import CALL_OPENERS, GLUED_OPENERS, PROSE_EXCLUDES, VALUE_EXCLUDES
from hermes_xml.grammar.format.tags import PARAMETER, RESULT, THINK
from hermes_xml.logits.json_string import json_string_ebnf

# Only some places in the prose allow these. mask.lark says which, and why.
_PLACED = (f">\n{PARAMETER.open}", f"\n{PARAMETER.close}", RESULT.open, "```", "\n~~~")


@lru_cache(maxsize=8)
def free_text_rules(special_tokens: tuple[str, ...], reasons: bool) -> dict[str, xgrammar.Grammar]:
    """`special_tokens` are kept out of every value. `reasons` says that the turn may have reasoning to close.

    Each string that a rule excludes costs every compile a pass over the vocabulary, so the lists are short.
    """
    value_excludes = (*VALUE_EXCLUDES, *special_tokens)
    return {
        "prose": _until(*PROSE_EXCLUDES, *_PLACED, *([THINK.close] if reasons else [])),
        "unmasked_thought": _until(THINK.close),
        "plain_value": _until(*value_excludes, *CALL_OPENERS, *GLUED_OPENERS),
        "value": _until(*value_excludes),
        "after_bracket": _until(*value_excludes, PARAMETER.close.removeprefix("<") + "\n"),
        "json_string": xgrammar.Grammar.from_ebnf(json_string_ebnf(special_tokens)),
    }


def _until(*excludes: str) -> xgrammar.Grammar:
    """Any text that holds none of `excludes`. Free text is fast only as a TagDispatch."""
    listed = ", ".join(map(json.dumps, excludes))
    return xgrammar.Grammar.from_ebnf(f"root ::= TagDispatch(loop_after_dispatch=false, excludes=({listed}))")
