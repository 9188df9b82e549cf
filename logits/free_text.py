"""The rules that a request's Lark names with `@`, as Lark cannot state them."""

import json
from functools import lru_cache

import xgrammar

from hermes_xml.grammar.format.markup import CALL_OPENERS, FENCES, PROSE_EXCLUDES, VALUE_EXCLUDES
from hermes_xml.grammar.format.tags import CALL_END, PARAMETER, RESULT, THINK
from hermes_xml.logits.json_string import json_string_ebnf

# Only some places in the prose allow these. mask.lark says which, and why.
_PLACED = (f">\n{PARAMETER.open}", f"\n{PARAMETER.close}", RESULT.open)
_NOT_IN_PLAIN_VALUE = (f"\n{PARAMETER.close}", f"\n{CALL_END}", PARAMETER.open, *CALL_OPENERS)


@lru_cache(maxsize=8)
def free_text_rules(special_tokens: tuple[str, ...]) -> dict[str, xgrammar.Grammar]:
    """`special_tokens` are kept out of every value."""
    value_excludes = (*VALUE_EXCLUDES, *special_tokens)
    return {
        "prose": _until(*PROSE_EXCLUDES, *_PLACED, *FENCES),
        "prose_after_bracket": _until(*(text.removeprefix("<") for text in PROSE_EXCLUDES), *_PLACED, *FENCES),
        "thought": _until(*PROSE_EXCLUDES, *_PLACED, THINK.close),
        "unmasked_thought": _until(THINK.close),
        "plain_value": _until(*_NOT_IN_PLAIN_VALUE, *special_tokens),
        "value": _until(*value_excludes),
        "after_bracket": _until(*value_excludes, PARAMETER.close.removeprefix("<") + "\n"),
        "json_string": xgrammar.Grammar.from_ebnf(json_string_ebnf(special_tokens)),
    }


def _until(*excludes: str) -> xgrammar.Grammar:
    """Any text that holds none of `excludes`. Free text is fast only as a TagDispatch."""
    listed = ", ".join(map(json.dumps, excludes))
    return xgrammar.Grammar.from_ebnf(f"root ::= TagDispatch(loop_after_dispatch=false, excludes=({listed}))")
