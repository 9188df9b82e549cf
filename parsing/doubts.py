"""Tell when a string may have been parted at a line of its own text, so that the call has only a piece of it.

The format has no escape, and the readers take the likelier reading. Where the other is likely too, the call must not
run. Each rule's example is also its test. It follows `<function=f>\\n<parameter=a>\\n`, where `f` needs the string `a`,
and takes the string `b` and the integer `n`.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER, VALUE_END
from hermes_xml.parsing.call import Call
from hermes_xml.parsing.causes import MISFITS, Finding
from hermes_xml.parsing.cursor import AnyOf, Cursor, Reads
from hermes_xml.parsing.events import Code

_DRIFTED: tuple[Code, ...] = ("drifted_opener", "child_tag", "steered_markup")
_NEXT_CALL = (f"{CALL.open}\n<", f"{CALL.open}\n{{", f"\n{FUNCTION.open}")
_CLOSER_LINE = f"\n{PARAMETER.close.removesuffix('>')}"
_CLOSER_THEN_CALL_END = VALUE_END + FUNCTION.close
_ARGUMENT_STARTS = ("<param", "{")


class Boundary(NamedTuple):
    """Where a string ends, and the next parameter begins."""

    call: Call
    key: str
    next_key: str

    @property
    def is_unclosed(self) -> bool:
        return self.call.has_finding(self.key, "missing_closer")

    @property
    def begins_drift(self) -> bool:
        """Whether the next opener is garbled, though the string's own was exact."""
        return self.call.has_finding(self.next_key, *_DRIFTED) and not self.call.has_finding(self.key, *_DRIFTED)

    @property
    def next_is_half_element(self) -> bool:
        return all(self.call.has_finding(self.next_key, code) for code in ("child_tag", "drifted_closer"))

    @property
    def next_is_foreign(self) -> bool:
        return self.call.has_finding(self.next_key, "undeclared_key", "repeated_key")

    @property
    def next_misfits(self) -> bool:
        return self.next_is_foreign or self.call.has_finding(self.next_key, *MISFITS)

    @property
    def next_may_be_text(self) -> bool:
        """Whether the call would fit without the next parameter, and that is no number, flag or JSON."""
        return not self.call.requires(self.next_key) and self.call.string_of(self.next_key) is not None

    @property
    def has_several_lines(self) -> bool:
        return any("\n" in (self.call.string_of(key) or "").strip() for key in (self.key, self.next_key))


class Rule(NamedTuple):
    name: str
    reason: str
    applies: Callable[[Boundary], bool]
    example: str


RULES = (
    Rule(
        "unclosed_then_misfit",
        "What follows a string with no closer is more likely its text than an argument that does not fit.",
        lambda at: at.is_unclosed and at.next_misfits,
        "x\n<parameter=n>\nmore\n</parameter>",
    ),
    Rule(
        "unclosed_then_text",
        "The call fits as well if the opener and what follows it are more lines of the string.",
        lambda at: at.is_unclosed and at.next_may_be_text,
        "x\n<parameter=b>\ny\n</parameter>",
    ),
    Rule(
        "unclosed_file_then_drift",
        "Two slips at once are no likelier than a file with such a line.",
        lambda at: at.is_unclosed and at.begins_drift and at.has_several_lines,
        "x\ny\n<parameter n>\n3\n</parameter>",
    ),
    Rule(
        "element_with_the_strings_closer",
        "An element that `</parameter>` seems to close may be inside the string, which that closes.",
        lambda at: at.next_is_half_element and at.next_may_be_text,
        "x\n</parameter>\n<b>\ny\n</parameter>",
    ),
    Rule(
        "closer_then_foreign_element",
        "An XML file goes on so from one element to the next.",
        lambda at: at.begins_drift and at.next_is_foreign,
        'x\n</parameter>\n<parameter name="c">\ny\n</parameter>',
    ),
)


def doubts_inside(call: Call) -> Iterator[Finding]:
    """Ask once the call has been checked. A tool that is not declared cannot run anyway."""
    if call.signature is None:
        return
    for key, next_key in pairwise(call.keys_in_order):
        boundary = Boundary(call, key, next_key)
        if call.takes_text(key) and any(rule.applies(boundary) for rule in RULES):
            expected = f"{PARAMETER.close}, and then the exact opener of a declared key"
            yield Finding("doubtful_call", call.given[next_key], expected, call.name, key)


def note_if_value_goes_on(cursor: Cursor, call: Call) -> Reads[None]:
    """Look past the call's end, up to the next call. A closer there may be the real end of its last string."""
    key = call.keys_in_order[-1] if call.keys_in_order else None
    if key is None or not call.takes_text(key) or not cursor.may_reread:
        return
    end = cursor.offset
    # Where the string had its closer, one more is not enough, and an opener shows a call that has lost its head.
    is_unclosed = call.has_finding(key, "missing_closer")
    sign, *stops = (_CLOSER_LINE,) if is_unclosed else (_CLOSER_THEN_CALL_END, f"\n{PARAMETER.open}")
    found = yield from cursor.skip_to(AnyOf(sign, *stops, *_NEXT_CALL))
    if found in _NEXT_CALL:  # which may be more of the string too, until it has an argument
        found = yield from cursor.skip_to(AnyOf(sign, *_ARGUMENT_STARTS))
    if found == sign:
        call.note("doubtful_call", end, f"no {PARAMETER.close} after the call's end", key)
    cursor.seek(end)
