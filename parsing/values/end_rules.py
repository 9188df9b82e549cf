"""Where a value that has drifted ends: a table of rules that say what a tag inside the value is.

The first rule that applies decides, and a tag that none applies to is text. Each rule's example is also its test. It
follows `<function=f>\\n<parameter=a>`, where `f` takes the strings `a` and `b`, and is misread without the rule.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from hermes_xml.grammar.format.tags import FUNCTION
from hermes_xml.parsing.tags import Kind
from hermes_xml.parsing.values.tag_context import AfterCallCloser, TagContext


class Verdict(Enum):
    TEXT = auto()
    END = auto()
    SURE_END = auto()
    """The value ends here, though the strict form would read on."""
    PAIR_END = auto()
    """Text: the closer of a pair inside the value, which is then whole without a closer of its own."""
    CALL_MAY_END = auto()
    """The call ends here, unless the value's closer still comes."""
    CHILD_MAY_BEGIN = auto()
    """The next parameter begins here, unless the value's closer still comes."""
    STRAY_CLOSER = auto()
    """A proper closer that has to be text, so the value needs another."""
    OTHER_CALL = auto()
    """A tag of a call that the value quotes, or that begins where this one was given up."""


class Rule(NamedTuple):
    name: str
    reason: str
    applies: Callable[[TagContext], bool]
    verdict: Verdict
    example: str
    calls: list[dict[str, str]]
    """The arguments of each call that the example gives."""


_STRICT_ENDS = (AfterCallCloser.WRAPPER_END, AfterCallCloser.PARAMETER)

_OPENER = (
    Rule(
        "element_of_missing_key",
        "An element named after a key that the call lacks may be that parameter.",
        lambda at: at.tag.kind is Kind.CHILD and at.opens_missing_key(at.tag) and at.seen.stands_apart,
        Verdict.CHILD_MAY_BEGIN,
        "\nx\n<b>y</b>\n</function>",
        [{"a": "x", "b": "y"}],
    ),
    Rule(
        "opener_of_other_call",
        "A parameter straight after a function's opener belongs to that function.",
        lambda at: at.may_open_parameter and at.follows_function_opener,
        Verdict.OTHER_CALL,
        "\n<function=g>\n<parameter=b>\ny\n</parameter>\n</function>\n</parameter>\n</function>",
        [{"a": "<function=g>\n<parameter=b>\ny\n</parameter>\n</function>"}],
    ),
    Rule(
        "pair_on_one_line",
        "A pair that is laid out unlike the call's, and has no key of the tool, is the value's own.",
        lambda at: at.opens_inner_pair,
        Verdict.TEXT,
        "\nSet:\n<parameter=k>7</parameter>\n</parameter>\n</function>",
        [{"a": "Set:\n<parameter=k>7</parameter>"}],
    ),
    Rule(
        "strict_opener",
        "No value can hold any other line that begins with `<parameter=`, whatever key it names.",
        lambda at: at.may_open_parameter and at.tag.exact and at.seen.starts_line,
        Verdict.END,
        "\nx\n<parameter=c>\ny\n</parameter>\n</function>",
        [{"a": "x", "c": "y"}],
    ),
    Rule(
        "opener_of_missing_key",
        "A drifted opener is markup only if it names a key that the call lacks.",
        lambda at: at.may_open_parameter and at.opens_missing_key(at.tag),
        Verdict.END,
        "\nx\n<parameter b>\ny\n</parameter>\n</function>",
        [{"a": "x", "b": "y"}],
    ),
)

_CALL_END = (
    Rule(
        "strict_call_end",
        "No value can hold the two lines that end a call.",
        lambda at: at.after_call_closer is AfterCallCloser.WRAPPER_END,
        Verdict.END,
        "\nx\n</function>\n</tool_call>\n</parameter>\n</function>",
        [{"a": "x"}],
    ),
    Rule(
        "function_closed_early",
        "A parameter after `</function>` is the call's next, so the value ended before both.",
        lambda at: at.after_call_closer is AfterCallCloser.PARAMETER,
        Verdict.END,
        "\nx</function>\n<parameter=b>\ny\n</parameter>\n</function>",
        [{"a": "x", "b": "y"}],
    ),
    Rule(
        "call_closer_ends_line",
        "A call's closer that no sentence goes on from, and that the value did not open, may end the call.",
        lambda at: at.after_call_closer is AfterCallCloser.NOTHING,
        Verdict.CALL_MAY_END,
        "\n<function id=1></function>\nA </function> ends it.\n</function>",
        [{"a": "<function id=1></function>\nA </function> ends it."}],
    ),
)

_CALL_CLOSER = (
    Rule(
        "closer_of_other_call",
        "A call's end straight after a function's opener belongs to that function.",
        lambda at: at.after_call_closer in _STRICT_ENDS and at.follows_function_opener,
        Verdict.OTHER_CALL,
        "\n<function=g>\n</function>\n</tool_call>\n</parameter>\n</function>",
        [{"a": "<function=g>\n</function>\n</tool_call>"}],
    ),
    *_CALL_END,
)

_DOUBLED_CLOSER = (
    Rule(
        "inner_closer_then_own",
        "Of two closers, the first belongs to an opener inside the value, if there is one.",
        lambda at: bool(at.doubles) and at.matched,
        Verdict.TEXT,
        "<parameter k>\nx</parameter></parameter></function>",
        [{"a": "<parameter k>\nx</parameter>"}],
    ),
    Rule(
        "glued_then_doubled",
        "Models glue the closer to the value, and then write it again where it belongs.",
        lambda at: at.doubled_on_later_line and not at.before.has_tag_of_format and at.is_glued,
        Verdict.SURE_END,
        "\nls</parameter>\n</parameter>\n</function>",
        [{"a": "ls"}],
    ),
    Rule(
        "exact_closer_follows",
        "In the strict form, a string may end with something like a closer.",
        lambda at: at.exact_closer_follows and not at.certain,
        Verdict.TEXT,
        "\r\nx</a>\r\n</parameter>\r\n</function>\r\n</tool_call>",
        [{"a": "x</a>"}],
    ),
)

_CLOSER_THEN_CALL_CLOSER = (
    *_DOUBLED_CLOSER,
    Rule(
        "pair_then_call_end",
        "A pair inside the value keeps its closer. It is the value's own that was left out.",
        lambda at: at.closes_inner_pair,
        Verdict.PAIR_END,
        "\n<parameter=k>7</parameter>\n</function>\n</tool_call>",
        [{"a": "<parameter=k>7</parameter>"}],
    ),
    Rule(
        "closer_then_wrapper_end",
        "A closer line and then `</tool_call>` end the call, even inside a function that the value has opened.",
        lambda at: at.is_strict and at.next_tag.kind is Kind.CALL,
        Verdict.END,
        "\n<function g>, <parameter k>\n</parameter>\n</tool_call>\n</parameter>\n</function>",
        [{"a": "<function g>, <parameter k>"}],
    ),
    Rule(
        "closer_then_call_end",
        "A proper closer before the call's own ends the value, unless both close what the value has opened.",
        lambda at: at.certain and not (at.matched and at.before.has_open(FUNCTION.name)),
        Verdict.END,
        "x</parameter> </function> Done.",
        [{"a": "x"}],
    ),
    *_CALL_END,
    Rule(
        "exact_closers",
        "As in the mask, an exact closer with the call's own straight after it may always be the end.",
        lambda at: at.tag.exact and at.next_tag.exact and (at.following.gap in ("", "\n") or at.is_strict),
        Verdict.CALL_MAY_END,
        "\nx</parameter></function> Done.",
        [{"a": "x"}],
    ),
)

_CLOSER = (
    *_DOUBLED_CLOSER,
    Rule(
        "pair_then_parameter",
        "A pair inside the value keeps its closer, where the next line begins a parameter.",
        lambda at: at.closes_inner_pair and at.next_tag.opens(Kind.PARAMETER) and "\n" in at.following.gap,
        Verdict.PAIR_END,
        "\n<parameter=k>7</parameter>\n<parameter=b>\ny\n</parameter>\n</function>",
        [{"a": "<parameter=k>7</parameter>", "b": "y"}],
    ),
    Rule(
        "closer_then_strict_opener",
        "The strict form goes on so, even if the value has opened a parameter.",
        lambda at: at.strict_opener_follows and (at.following.gap.endswith("\n") or at.is_strict),
        Verdict.END,
        "\n<parameter k>x\n</parameter>\n<parameter=c>\ny\n</parameter>\n</function>",
        [{"a": "<parameter k>x", "c": "y"}],
    ),
    Rule(
        "closer_then_missing_key",
        "A key that the call lacks follows, on a later line or after a closer that nothing else is waiting for.",
        lambda at: at.opens_missing_key(at.next_tag) and ("\n" in at.following.gap or not at.matched),
        Verdict.END,
        "\nx</a> <b>y</b>\n</function>",
        [{"a": "x", "b": "y"}],
    ),
    Rule(
        "glued_pair",
        "As in the mask, an exact opener glued to an exact closer begins the next parameter.",
        lambda at: (
            at.tag.exact and at.strict_opener_follows and not at.following.gap and at.opens_missing_key(at.next_tag)
        ),
        Verdict.END,
        "\n<parameter k>x</parameter><parameter=b>\ny\n</parameter>\n</function>",
        [{"a": "<parameter k>x", "b": "y"}],
    ),
    Rule(
        "inner_closer",
        "Any other closer that matches an opener inside the value is text.",
        lambda at: at.matched,
        Verdict.TEXT,
        "<parameter k>x</parameter><parameter m>y</parameter> <b>.</parameter></function>",
        [{"a": "<parameter k>x</parameter><parameter m>y</parameter> <b>."}],
    ),
    Rule(
        "closer_then_parameter",
        "A parameter follows, though its key is undeclared or lost. It must not end up in this value.",
        lambda at: at.strict_opener_follows or at.next_tag.is_keyless,
        Verdict.END,
        "\nx</a><parameter=c>y</parameter></function>",
        [{"a": "x", "c": "y"}],
    ),
    Rule(
        "closer_then_other_opener",
        "Any opener will do after a proper closer, or where the tool is undeclared and so has no known keys.",
        lambda at: at.other_opener_follows and (at.certain or at.call.signature is None),
        Verdict.END,
        "\nx\n</parameter>\n<parameter c>\ny\n</parameter>\n</function>",
        [{"a": "x", "c": "y"}],
    ),
    Rule(
        "closer_then_stub",
        "A tag that was begun and given up is markup, and no more of the value.",
        lambda at: at.next_line.is_stub,
        Verdict.END,
        "\nx\n</parameter>\n<\n</parameter>\n</function>",
        [{"a": "x"}],
    ),
    Rule(
        "closer_then_unknown_closer",
        "Before `</tool_call>`, an unknown closer stands in for `</function>`.",
        lambda at: at.next_line.ends_wrapper,
        Verdict.END,
        "\nx\n</parameter>\n</block>\n</tool_call>",
        [{"a": "x"}],
    ),
    Rule(
        "closer_then_unreadable_argument",
        "An argument that we cannot read must fail the call, and not end up in this value.",
        lambda at: at.is_strict and at.argument_follows,
        Verdict.END,
        "\nx\n</parameter>\nb: y\n</parameter>\n</function>",
        [],
    ),
    Rule(
        "stray_closer",
        "A proper closer with no tag of the call after it is text. The call is then whole only with another.",
        lambda at: at.certain and not at.next_line.ends_text,
        Verdict.STRAY_CLOSER,
        "\nx\n</parameter>\nand more\n</function>",
        [],
    ),
)

RULES: dict[str, tuple[Rule, ...]] = {
    "opener": _OPENER,
    "call closer": _CALL_CLOSER,
    "closer, then call closer": _CLOSER_THEN_CALL_CLOSER,
    "closer": _CLOSER,
}


def classify(at: TagContext) -> Verdict:
    if at.opening.is_closed_by(at.tag):
        rules = RULES["closer, then call closer" if at.next_tag.ends_call else "closer"]
    else:
        rules = RULES["call closer" if at.tag.ends_call else "opener"]
    return next((rule.verdict for rule in rules if rule.applies(at)), Verdict.TEXT)
