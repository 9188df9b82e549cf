"""The free text that a request's Lark names with `@`. Each engine writes it in its own way, from this table."""

from typing import NamedTuple

from hermes_xml.grammar.format.markup import CALL_OPENERS, GLUED_OPENERS, PROSE_EXCLUDES, VALUE_EXCLUDES
from hermes_xml.grammar.format.tags import CALL_END, PARAMETER, RESULT, THINK

JSON_STRING = "json_string"
"""The name for the rest of a JSON string. It has escapes, so it is not in the table."""

# Only some places in the prose allow these. mask.lark says which, and why.
_PLACED = (RESULT.open, "```", "\n~~~")
_PLACED_ABOVE_FORM = (f">\n{PARAMETER.open}", f"\n{PARAMETER.close}")
_CLOSER_TAIL = PARAMETER.close.removeprefix("</para") + "\n"


class FreeText(NamedTuple):
    """Any text, the empty one too, that holds none of `excludes`."""

    meaning: str
    excludes: tuple[str, ...]


def free_texts(special_tokens: tuple[str, ...], reasons: bool, markup_only: bool) -> dict[str, FreeText]:
    """`special_tokens` are kept out of every value. `reasons` says that the turn may have reasoning to close.

    Each string that a rule excludes costs every compile a pass over the vocabulary, so the lists are short.
    """
    value_excludes = (*VALUE_EXCLUDES, *special_tokens)
    placed = _PLACED if markup_only else (*_PLACED_ABOVE_FORM, *_PLACED)
    return {
        "prose": FreeText("prose or reasoning", (*PROSE_EXCLUDES, *placed, *([THINK.close] if reasons else []))),
        "untagged_value": FreeText("a value up to its first closer", (f"\n{PARAMETER.close}", *special_tokens)),
        "after_closer": FreeText(
            "the rest of a value whose closer may be text",
            (_CLOSER_TAIL + PARAMETER.stem, _CLOSER_TAIL + CALL_END, *special_tokens),
        ),
        "any_text": FreeText("the rest of a turn that the mask has let go of", special_tokens),
        "unmasked_thought": FreeText("reasoning that the sampler may end anywhere", (THINK.close,)),
        "plain_value": FreeText("a raw string that quotes no call", (*value_excludes, *CALL_OPENERS, *GLUED_OPENERS)),
        "value": FreeText("a raw string", value_excludes),
        "after_bracket": FreeText(
            'the rest of a raw string after a "<"', (*value_excludes, PARAMETER.close.removeprefix("<") + "\n")
        ),
    }
