"""Say what the mask changed at each override: a value, a key or only the markup."""

import heapq
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from hermes_xml.grammar import Override
from hermes_xml.grammar.format.tags import CALL, FUNCTION, PARAMETER, THINK
from hermes_xml.grammar.schema.shapes import describe_shapes, one_of
from hermes_xml.parsing.call import Call, Zone
from hermes_xml.parsing.calls.json_calls import ARGUMENT_LABELS, NAME_LABELS
from hermes_xml.parsing.causes import Finding
from hermes_xml.parsing.cursor import Source
from hermes_xml.parsing.events import Code
from hermes_xml.parsing.loose_json import json_string, loads, strict_json
from hermes_xml.parsing.value_repairs import with_enum_case

_MARKUP = "well-formed markup"
# A tag's first characters tell an opener from a closer.
_TAG_START = len("</")
_STOP_TOKEN_START = "<|"
_MARKS = "<>{[/=\"'`"
_WORDS_OF_CALL = (*FUNCTION.spellings, *PARAMETER.spellings, *NAME_LABELS, *ARGUMENT_LABELS)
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


def _in_key(parting: _Parting) -> Code:
    """A line break there only leaves the bracket out."""
    return "steered_markup" if parting.depth and parting.rest.startswith(("\r", "\n")) else "steered_key"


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
    Zone.KEY: _in_key,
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


def _stretch_at(call: Call, offset: int) -> int:
    return max(0, bisect_right(call.stretches, offset, key=lambda stretch: stretch.start) - 1)


def _is_prose(wanted: str, call: Call) -> bool:
    """Whether a token, or the turn's end, is no way at all to go on with a call."""
    word = wanted.strip().lower()
    if not word or word[0] in _MARKS:
        return not wanted
    if FUNCTION.name.startswith(word):
        return False
    names = (name.lower() for name in (*_WORDS_OF_CALL, *call.tools.signatures, *call.declared))
    return not any(word == name or (len(word) > 2 and name.startswith(word)) for name in names)


class OverrideTracker:
    """Keeps a turn's overrides until the call that each stands in is whole."""

    def __init__(self, source: Source) -> None:
        self.is_complete = True
        """Every override of the turn so far has been added."""
        self._source = source
        self._overrides: list[Override] = []
        self._first_outside: Override | None = None

    def add(self, override: Override) -> None:
        heapq.heappush(self._overrides, override)

    def inside(self, call: Call, start: int, end: int) -> list[Finding]:
        """The first override of each kind and key in a call, whose block runs from `start` to `end`."""
        findings: dict[tuple[Code, str | None], Finding] = {}
        is_models_own = True
        while self._overrides and self._overrides[0].offset < end:
            override = heapq.heappop(self._overrides)
            if self._was_spelled_out(override):
                continue
            offset, rest = self._first_difference(override, end)
            if offset > start and is_models_own and (expected := self._what_it_lacks(call, offset, rest)):
                findings["doubtful_call", None] = Finding("doubtful_call", offset, expected, call.name)
            is_models_own &= offset < start
            if offset < call.offset:
                self._first_outside = self._first_outside or override
            else:
                finding = self._what_changed(call, override, offset, rest)
                findings.setdefault((finding.code, finding.key), finding)
        if call.tools.refuse_steered and not self.is_complete:
            expected = "a call in which it can see whether the mask overrode the model"
            findings.setdefault(("doubtful_call", None), Finding("doubtful_call", call.offset, expected, call.name))
        return list(findings.values())

    def _what_it_lacks(self, call: Call, offset: int, rest: str) -> str | None:
        """Ask of the first override in a call that the model began. Without the mask, these would be no whole call."""
        place = _stretch_at(call, offset)
        depth, zone = offset - call.stretches[place].start, call.stretches[place].zone
        if not rest and (zone is Zone.VALUE or (zone is Zone.VALUE_CLOSER and depth <= len("\n"))):
            return "the value's end before the turn's"
        is_between_tags = self._source.slice(offset - 1, offset) in (">", "\n")
        body = next((each.start for each in call.stretches if each.zone in (Zone.OPENER, Zone.CALL_CLOSER)), offset)
        if offset <= body and is_between_tags and _is_prose(rest, call):
            return "a call after its opening tag, and no prose"
        return None

    def _what_changed(self, call: Call, override: Override, offset: int, rest: str) -> Finding:
        place = _stretch_at(call, offset)
        start, zone, key = call.stretches[place]
        intent = self._source.slice(start, min(offset, start + _TAG_START)) + rest
        code = _CODE_IN[zone](_Parting(offset - start, intent, rest))
        if (
            zone is Zone.OPENER and intent.isspace() and call.values.get(key or "") == '""'
        ):  # The model had nothing to give.
            code = "steered_key"
        if code != "steered_markup" and self._is_as_repaired(call, place, offset, rest):
            code = "steered_markup"
        return Finding(code, offset, _expected(code, zone, key, call), call.name, key, override.wanted)

    def _is_as_repaired(self, call: Call, place: int, offset: int, rest: str) -> bool:
        """Whether a repair of what the model wanted would have given the same: a default, or a letter case."""
        start, zone, key = call.stretches[place]
        if zone is Zone.OPENER and key is not None:
            default, value = call.default_of(key), call.values.get(key)
            return default is not None and value is not None and loads(default) == loads(value)
        if zone not in (Zone.KEY, Zone.VALUE) or not rest:
            return False
        written = self._source.slice(start, call.stretches[place + 1].start)
        wanted = written[: offset - start] + rest + written[offset - start + len(rest) :]
        if wanted.lower() != written.lower():
            return False
        if key is None:
            return call.tools.declared_name(wanted.removesuffix(">")) == call.name
        value = (strict_json(wanted) if wanted.startswith(("[", "{")) else None) or json_string(wanted)
        return zone is Zone.VALUE and with_enum_case(value, call.shapes_of(key)) == call.values.get(key)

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
        wanted = wanted or _STOP_TOKEN_START
        end = offset + len(wanted)
        return end <= self._source.length and self._source.slice(offset, end) == wanted

    def _first_difference(self, override: Override, end: int) -> tuple[int, str]:
        """Tokens straddle the zones: `=days` and `=unit` differ in the key, not in the markup."""
        offset, wanted = override
        written = self._source.slice(offset, min(end, offset + len(wanted)))
        shared = next((n for n, char in enumerate(written) if char != wanted[n]), len(written))
        return offset + shared, wanted[shared:]
