"""Say what the mask changed at each override: a value, a key or only the markup."""

import heapq
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from hermes_xml.grammar import Override
from hermes_xml.grammar.format.tags import CALL, FUNCTION, THINK
from hermes_xml.grammar.schema.description import describe_shapes, one_of
from hermes_xml.parsing.call import Call, Zone
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.events import Code

_MARKUP = "well-formed markup"
# A tag's first characters tell an opener from a closer.
_TAG_START = len("</")
_PAST_THE_CALL = ("</", CALL.open, FUNCTION.stem, THINK.open)


class _Parting(NamedTuple):
    """Where the text first differs from what the model wanted."""

    depth: int
    """How far into its stretch that is."""
    intent: str
    """What the model wanted, from the start of the stretch. It is empty, there, for the end of the turn."""
    rest: str
    """The same, from the place itself."""


def _at_opener(parting: _Parting) -> Code:
    """The mask forced a key, unless the model was about to give one in some other way."""
    gives_key = parting.intent.startswith(("<", "{")) and not parting.intent.startswith(_PAST_THE_CALL)
    if parting.depth >= _TAG_START or gives_key or parting.intent.isspace():
        return "steered_markup"
    return "steered_key"


def _at_call_closer(parting: _Parting) -> Code:
    """The mask ended the call. Unless the model was about to, a key was left out."""
    if parting.depth >= _TAG_START or parting.intent.startswith(("</", "/")) or not parting.intent.strip():
        return "steered_markup"
    return "steered_key"


def _at_value_closer(parting: _Parting) -> Code:
    """The mask ended the value, as at `213` where the model wanted ` million`."""
    wanted_closer = parting.rest.startswith(("<", "\r", "\n")) or not parting.rest
    if parting.depth == 0:
        return "steered_markup" if wanted_closer else "steered_value"
    on_next_line = parting.depth == 1 and parting.intent.startswith("\n")
    if on_next_line and not (wanted_closer or parting.rest.isspace() or parting.rest.startswith("/")):
        return "steered_value"
    return "steered_markup"


_CODE_IN: dict[Zone, Callable[[_Parting], Code]] = {
    Zone.MARKUP: lambda _: "steered_markup",
    Zone.KEY: lambda _: "steered_key",
    Zone.VALUE: lambda _: "steered_value",
    Zone.OPENER: _at_opener,
    Zone.VALUE_CLOSER: _at_value_closer,
    Zone.CALL_CLOSER: _at_call_closer,
}


def _expected(code: Code, zone: Zone, key: str | None, call: Call) -> str:
    """What the tools take at an override."""
    if code == "steered_markup":
        return _MARKUP
    if code == "steered_value":
        return describe_shapes(call.shapes_of(key or ""))
    if zone is Zone.OPENER and key in call.declared:
        return f"the key {key!r} ({describe_shapes(call.shapes_of(key))})"
    if zone is Zone.KEY and key is None:
        return f"a name that is {one_of(call.tools.signatures)}"
    return f"keys that are each {one_of(sorted(call.declared))}" if call.declared else "no key"


class OverrideTracker:
    """Keeps a turn's overrides until the call that each stands in is whole."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._overrides: list[Override] = []
        self._first_outside: Override | None = None

    def add(self, override: Override) -> None:
        heapq.heappush(self._overrides, override)

    def inside(self, call: Call, end: int) -> list[Finding]:
        """The first override of each kind and key in a call that ends at `end`."""
        starts = [stretch.start for stretch in call.stretches]
        findings: dict[tuple[Code, str | None], Finding] = {}
        while self._overrides and self._overrides[0].offset < end:
            override = heapq.heappop(self._overrides)
            if self._was_spelled_out(override):
                continue
            offset, rest = self._first_difference(override, end)
            if offset < call.offset:
                self._first_outside = self._first_outside or override
                continue
            start, zone, key = call.stretches[bisect_right(starts, offset) - 1]
            intent = self._source.slice(start, min(offset, start + _TAG_START)) + rest
            code = _CODE_IN[zone](_Parting(offset - start, intent, rest))
            if zone is Zone.OPENER and intent.isspace() and call.is_empty(key):  # The model had nothing to give.
                code = "steered_key"
            if (code, key) not in findings:
                expected = _expected(code, zone, key, call)
                findings[code, key] = Finding(code, offset, expected, call.name, key, override.wanted)
        return list(findings.values())

    def outside_calls(self) -> Finding | None:
        """The first override in no delivered call. Ask at the end of the turn."""
        left = (override for override in self._overrides if not self._was_spelled_out(override))
        override = self._first_outside or min(left, default=None)
        if override is None:
            return None
        return Finding("steered_markup", min(override.offset, self._source.length), _MARKUP, wanted=override.wanted)

    def _was_spelled_out(self, override: Override) -> bool:
        """The model wrote the same text in other tokens, as it may a special token's. Nothing was changed."""
        offset, wanted = override
        end = offset + len(wanted)
        return bool(wanted) and end <= self._source.length and self._source.slice(offset, end) == wanted

    def _first_difference(self, override: Override, end: int) -> tuple[int, str]:
        """Tokens straddle the zones: `=days` and `=unit` differ in the key, not in the markup."""
        offset, wanted = override
        written = self._source.slice(offset, min(end, offset + len(wanted)))
        shared = next((n for n, char in enumerate(written) if char != wanted[n]), len(written))
        return offset + shared, wanted[shared:]
