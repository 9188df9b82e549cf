"""Tell when a string may have been parted at a line of its own text, so that the call has only a piece of it.

The format has no escape, and the readers take the likelier reading. Where the other is likely too, the call must not
run. Each rule's example is also its test. It follows `<function=f>\\n<parameter=a>\\n`, where `f` needs the string `a`,
and takes the string `b` and the integer `n`.
"""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER, VALUE_END
from hermes_xml.parsing.call import Call, Zone
from hermes_xml.parsing.causes import MISFITS, Finding
from hermes_xml.parsing.cursor import WHITE_SPACE, AnyOf, Cursor, Reads
from hermes_xml.parsing.events import Code
from hermes_xml.parsing.tags import Kind, peek_tag

_DRIFTED: tuple[Code, ...] = ("drifted_opener", "child_tag", "steered_markup")
_NEXT_CALL = (f"{CALL.open}\n<", f"{CALL.open}\n{{", CALL.open + FUNCTION.open, f"\n{FUNCTION.open}")
_CALL_CLOSER = AnyOf(FUNCTION.close, CALL.close)
_ARGUMENT_STARTS = ("<param", "{")  # what follows is no call until it has one
_ELEMENT = re.compile(r"</?[\w:.-]+(?:[ =][^<>\n]+)?/?>")
_LINE_OF_XML = re.compile(rf"^[ \t]*{_ELEMENT.pattern}|</[\w:.-]+>[ \t]*$", re.MULTILINE)
_CALLS_PAST_PROSE = 4
"""Prose after a call may be more of its string, and the next few calls examples inside that."""


class _Signs:
    """Texts past a call's end that show its last string going on. The search for them ends at one of `stops`."""

    def __init__(self, *texts: str, stops: tuple[str, ...] = ()) -> None:
        self.texts = texts
        self.or_next_call = AnyOf(*texts, *stops, *_NEXT_CALL)
        self.or_argument = AnyOf(*texts, *_ARGUMENT_STARTS)


_IF_UNCLOSED = _Signs(f"\n{PARAMETER.close.removesuffix('>')}")
# Where the string had its closer, one more is not enough, and an opener shows a call that has lost its head.
_IF_CLOSED = _Signs(VALUE_END + FUNCTION.close, VALUE_END + PARAMETER.open, stops=(f"\n{PARAMETER.open}",))


class Boundary(NamedTuple):
    """Where a string ends, and the next parameter begins."""

    call: Call
    key: str
    next_key: str

    @property
    def is_unclosed(self) -> bool:
        return self.call.has_finding(self.key, "missing_closer") or self.key in self.call.ended_by_opener

    @property
    def begins_drift(self) -> bool:
        """Whether the next opener is garbled, though the string's own was exact."""
        return self.call.has_finding(self.next_key, *_DRIFTED) and not self.call.has_finding(self.key, *_DRIFTED)

    @property
    def only_next_is_closed_exactly(self) -> bool:
        is_garbled = self.call.has_finding(self.key, "drifted_closer")
        return is_garbled and not self.call.has_finding(self.next_key, "child_tag", "drifted_closer", "missing_closer")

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
        may_be_left_out = not self.call.requires(self.next_key) or self.call.default_of(self.next_key) is not None
        return may_be_left_out and self.call.string_of(self.next_key) is not None

    @property
    def closer_has_opener_in_string(self) -> bool:
        text = self.call.string_of(self.key) or ""
        return text.count(PARAMETER.stem) > text.count(PARAMETER.close)

    @property
    def next_has_spare_closer(self) -> bool:
        return self.call.has_finding(self.next_key, "closer_in_value")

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
        "x\n<parameter=n>\n1.5\n</parameter>",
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
        "garbled_closer_then_drift",
        "The call fits as well, and has no slip, if both garbled tags are lines of the string.",
        lambda at: at.only_next_is_closed_exactly and at.begins_drift and at.next_may_be_text,
        'x\n</param>\n<parameter name="b">\ny\n</parameter>',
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
    Rule(
        "inner_element_then_drift",
        "The closer may end an element that the string opened, and the garbled opener begin its sibling.",
        lambda at: at.begins_drift and at.closer_has_opener_in_string,
        '<parameter name="c">\nx\n</parameter>\n<parameter name="b">\ny\n</parameter>',
    ),
    Rule(
        "drift_then_spare_closer",
        "If the garbled opener is the string's own text, each closer has a use.",
        lambda at: at.begins_drift and at.next_has_spare_closer,
        "x\n</parameter>\n<parameter b>\ny\n</parameter>\n</c>\n</parameter>",
    ),
    Rule(
        "earlier_key_again",
        "The model gave that key before the string, so these lines are as likely the string's as a correction.",
        lambda at: at.call.has_finding(at.next_key, "repeated_key") and at.next_key != at.key,
        "x\n</parameter>\n<parameter=b>\ny\n</parameter>\n<parameter=a>\nz\n</parameter>",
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


def note_if_spare_closer_ends_string(cursor: Cursor, call: Call, offset: int) -> None:
    """An exact closer with no value to close stands at `offset`. It may be the real end of an earlier string.

    Models double a closer, so that alone is no sign. But XML that ends with such a line has other tags beside it.
    """
    key = next((key for key in reversed(call.keys_in_order) if not call.has_finding(key, *_DRIFTED)), None)
    if key is None or not call.takes_text(key):
        return
    end = next((each.start for each in reversed(call.stretches) if each[1:] == (Zone.VALUE_CLOSER, key)), offset)
    has_tags_between = _ELEMENT.search(cursor.source.slice(end, offset).replace(PARAMETER.close, ""))
    if has_tags_between or _LINE_OF_XML.search(call.string_of(key) or ""):
        call.note("doubtful_call", offset, f"one {PARAMETER.close} after the value", key)


def note_if_argument_follows(cursor: Cursor, call: Call) -> Reads[None]:
    """The model may have closed the call too soon, and the call must not run without its `dry_run`."""
    if not any(map(call.lacks, call.declared)):
        return
    with cursor.lookahead():
        yield from cursor.skip(WHITE_SPACE)
        tag = yield from peek_tag(cursor)
    if (
        tag
        and (tag.opens(Kind.PARAMETER) or tag.opens(Kind.CHILD))
        and call.lacks(key := tag.name_among(call.declared))
    ):
        call.note("doubtful_call", cursor.offset, "every parameter before the call's end", key)


def note_if_value_goes_on(cursor: Cursor, call: Call) -> Reads[None]:
    """Look past the call's end, since that may be text inside its last string."""
    key = call.keys_in_order[-1] if call.keys_in_order else None
    if key is None or not call.takes_text(key) or not cursor.may_reread:
        return
    with cursor.lookahead():
        may_go_on = yield from _value_may_go_on(cursor, call, key)
    if may_go_on:
        call.note("doubtful_call", cursor.offset, f"one end of the call, straight after {PARAMETER.close}", key)


def _value_may_go_on(cursor: Cursor, call: Call, key: str) -> Reads[bool]:
    is_unclosed = call.has_finding(key, "missing_closer")
    signs = _IF_UNCLOSED if is_unclosed else _IF_CLOSED
    end = cursor.offset
    found = yield from cursor.skip_to(signs.or_next_call)
    has_prose = bool(cursor.since(end).strip())
    if found is None:  # The real closer may have been yet to come.
        return cursor.cut and (is_unclosed or (has_prose and call.has_finding(None, "missing_closer")))
    if found not in _NEXT_CALL:
        return found in signs.texts
    if not has_prose:
        return (yield from cursor.skip_to(signs.or_argument)) in signs.texts
    return is_unclosed or (yield from _sign_follows_calls(cursor, signs))


def _sign_follows_calls(cursor: Cursor, signs: _Signs) -> Reads[bool]:
    """Look past the next few calls. The cursor is at the first."""
    for _ in range(_CALLS_PAST_PROSE):
        found = yield from cursor.skip_to(signs.or_argument)
        if found in _ARGUMENT_STARTS:
            yield from cursor.skip_to(_CALL_CLOSER)
            found = yield from cursor.skip_to(signs.or_next_call)
        if found not in _NEXT_CALL:
            break
    return found in signs.texts
