"""Rules for an object's members in any order.

A grammar remembers only by being in another rule, so there is one rule for each set of keys seen. That is
exponential, and larger objects remember their required keys alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from hermes_xml.grammar.rules.lark_text import EMPTY, join
from hermes_xml.grammar.rules.rule_book import Rules
from hermes_xml.grammar.rules.schema_location import SchemaLocation
from hermes_xml.grammar.schema.shapes import Object

MAX_TRACKED = 6
MAX_REQUIRED = 10
_FEW_REQUIRED = 4
KEY_SETS = 40_000

Seen = frozenset[str]
_NOTHING: Seen = frozenset()


class Members(NamedTuple):
    """An object's members in Lark, each a key with its value, and what stands between two."""

    declared: Mapping[str, str]
    others: list[str]
    """These may come any number of times."""
    separator: str


class KeyOrders:
    """Writes the orders of one request's objects. Those of many required keys share an allowance of `key_sets`."""

    def __init__(self, rules: Rules, key_sets: int) -> None:
        self._rules = rules
        self._allowance = key_sets
        self._granted: set[tuple[str, str, Seen]] = set()

    def any_order(self, form: Object, members: Members, location: SchemaLocation) -> list[str]:
        """The choices for all the members. EMPTY is one if there may be none."""
        declared, others, separator = members
        tracked = self._tracked(form, list(declared), location)
        endings = _endings(form, tracked, location, all_tracked=len(tracked) == len(declared))
        untracked = [choice for key, choice in declared.items() if key not in tracked] + others
        member = self._named(declared, tracked)
        spare = spares = EMPTY
        if untracked:
            spare = self._rules.add("spare", *untracked)
            spares = self._rules.add("spares", f"({separator} {spare})*")
        after: dict[Seen, str] = {}  # the rule for what may follow, where the object can still end well

        def next_members(seen: Seen) -> list[str]:
            unseen = (key for key in tracked if key not in seen)
            return [join(member[key], after[seen | {key}]) for key in unseen if seen | {key} in after]

        for seen in subsets(tracked):
            choices = [f"{separator} {choice}" for choice in next_members(seen)]
            if seen in endings:
                choices.append(EMPTY)
            if choices and (seen or untracked):
                after[seen] = self._rest(spares, choices)

        first = next_members(_NOTHING)
        if untracked:
            first.append(join(spare, after.get(_NOTHING, EMPTY)))
        needs_a_member = location.enforces_bounds and form.min_keys > 0 and bool(first)
        if _NOTHING in endings and not needs_a_member:
            first.append(EMPTY)
        return first

    def unfinished(self, declared: Mapping[str, str], last: Mapping[str, str], separator: str) -> str:
        """A rule for some of the members and then one of `last`, each after `separator`."""
        if len(declared) > MAX_TRACKED:
            spare = self._rules.add("spare", *declared.values())
            final = self._rules.add("spare", *last.values())
            return self._rules.add("unfinished", f"({separator} {spare})* {separator} {final}")
        member = self._named(declared, list(declared))
        after: dict[Seen, str] = {}
        for seen in subsets(list(declared)):
            choices = [rule for key, rule in last.items() if key not in seen]
            choices += [f"{rule} {after[seen | {key}]}" for key, rule in member.items() if seen | {key} in after]
            if choices:
                after[seen] = self._rules.add("unfinished", *(f"{separator} {choice}" for choice in choices))
        return after[_NOTHING]

    def _named(self, declared: Mapping[str, str], keys: list[str]) -> dict[str, str]:
        """A rule for each of these members, as many sets of keys will name it."""
        return {key: self._rules.add("member", declared[key]) for key in keys}

    def _rest(self, spares: str, choices: list[str]) -> str:
        """Any untracked members, and then one of the choices."""
        if choices == [EMPTY]:
            return spares
        rule = self._rules.add("keys", *choices)
        return self._rules.add("keys", f"{spares} {rule}") if spares else rule

    def _tracked(self, form: Object, keys: list[str], location: SchemaLocation) -> list[str]:
        if len(keys) <= MAX_TRACKED:
            return keys
        location.report("properties", f"past {MAX_TRACKED} keys an optional one may be repeated; the last value wins")
        return self.tracked_required([key for key in keys if key in form.required], location)

    def tracked_required(self, required: list[str], location: SchemaLocation) -> list[str]:
        """Those of an object's required keys that its rules can remember."""
        grant = location.tool, location.path, frozenset(required)
        if len(required) <= MAX_TRACKED or grant in self._granted:
            return required
        if len(required) > MAX_REQUIRED or 2 ** len(required) > self._allowance:
            location.report("required", f"of {len(required)} required keys, only the first {_FEW_REQUIRED} are tracked")
            return required[:_FEW_REQUIRED]
        self._allowance -= 2 ** len(required)
        self._granted.add(grant)
        return required


def subsets(keys: Sequence[str]) -> Iterator[Seen]:
    """Every set of the keys, the largest first."""
    for size in reversed(range(len(keys) + 1)):
        yield from map(frozenset, combinations(keys, size))


def _endings(form: Object, tracked: list[str], location: SchemaLocation, *, all_tracked: bool) -> set[Seen]:
    """The sets of tracked keys at which the object may end."""
    required = form.required.intersection(tracked)
    optional = [key for key in tracked if key not in required]
    endings = {required | more for more in subsets(optional)}
    countable = all_tracked and form.closed
    unenforced = {
        "not": form.clashes and not all_tracked,
        "dependentRequired": form.dependencies and not all_tracked,
        "minProperties": form.min_keys > 1 and not countable,
        "maxProperties": form.max_keys is not None and not countable,
    }
    for keyword, is_unenforced in unenforced.items():
        if is_unenforced:
            location.report(keyword, "the object has more keys than are tracked")
    if not all_tracked:
        return endings
    fitting = {seen for seen in endings if _go_together(form, seen)}
    if location.enforces_bounds:
        fitting = {seen for seen in fitting if _count_fits(form, len(seen))}
    return fitting or endings


def _go_together(form: Object, seen: Seen) -> bool:
    satisfied = all(needed <= seen for key, needed in form.dependencies if key in seen)
    return satisfied and not any(clash <= seen for clash in form.clashes)


def _count_fits(form: Object, count: int) -> bool:
    """In an open object, other keys may make up the minimum."""
    too_few = form.closed and count < form.min_keys
    too_many = form.max_keys is not None and count > form.max_keys
    return not too_few and not too_many
