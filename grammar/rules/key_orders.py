"""Rules for the orders in which an object's members may come.

A grammar remembers only by being in another rule, so there is one rule for each set of keys seen. That is
exponential, and larger objects remember their required keys alone. Where even those are too many, a strict tool takes
them in their declared order, which needs no memory.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from hermes_xml.grammar import limits
from hermes_xml.grammar.rules.lark_text import EMPTY, join
from hermes_xml.grammar.rules.rule_book import Rules
from hermes_xml.grammar.rules.schema_location import SchemaLocation
from hermes_xml.grammar.schema.shapes import Object

Seen = frozenset[str]
_NOTHING: Seen = frozenset()


class Members(NamedTuple):
    """An object's members in Lark, each a key with its value, and what stands between two."""

    declared: Mapping[str, str]
    others: list[str]
    """These may come any number of times."""
    separator: str


class KeyOrders:
    """Writes the orders of one request's objects.

    A strict tool's objects track up to `strict_keys` keys. Other objects of many required keys share `key_sets`.
    """

    def __init__(self, rules: Rules, key_sets: int, strict_keys: int) -> None:
        self._rules = rules
        self._strict_keys = strict_keys
        self._allowance = key_sets
        self._granted: set[tuple[str, str, Seen]] = set()

    def choices(self, form: Object, members: Members, location: SchemaLocation) -> list[str]:
        """The choices for all the members. EMPTY is one if there may be none."""
        declared, others, separator = members
        if ordered := self._ordered_keys(form, declared, location):
            return self._in_declared_order(form, ordered, members, location)
        tracked = self._tracked(form, list(declared), location)
        endings = _endings(form, tracked, location, all_tracked=len(tracked) == len(declared))
        untracked = [choice for key, choice in declared.items() if key not in tracked] + others
        member = self._named(declared, tracked)
        spare, spares = self._spares(untracked, separator)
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

    def unfinished(self, form: Object, members: Members, last: Mapping[str, str], location: SchemaLocation) -> str:
        """A rule for some of the declared members and then one of `last`, each after the separator."""
        declared, _, separator = members
        if ordered := self._ordered_keys(form, declared, location):
            return self._unfinished_in_order(ordered, members, last)
        if len(declared) > self._most_tracked(location):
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

    def _ordered_keys(self, form: Object, declared: Mapping[str, str], location: SchemaLocation) -> list[str]:
        """The keys that must come in their declared order: all the required ones, or none."""
        required = [key for key in declared if key in form.required]
        return required if location.strict and len(required) > self._strict_keys else []

    def _in_declared_order(
        self, form: Object, ordered: list[str], members: Members, location: SchemaLocation
    ) -> list[str]:
        """The required members in a row, with the others anywhere among them."""
        declared, others, separator = members
        location.report("properties", f"its {len(ordered)} required keys must come in their declared order")
        if optional := [choice for key, choice in declared.items() if key not in form.required]:
            location.report("properties", "an optional key may be repeated; the last value wins")
        _report_untracked(form, location, all_tracked=False)
        spare, spares = self._spares(optional + others, separator)
        row = self._rules.add("ordered", f" {separator} ".join(join(declared[key], spares) for key in ordered))
        return [row, join(spare, spares, separator, row)] if spare else [row]

    def _unfinished_in_order(self, ordered: list[str], members: Members, last: Mapping[str, str]) -> str:
        """Only starts that the whole call has too, or a model that strayed from the order could never close it."""
        declared, _, separator = members
        optional = sorted(declared.keys() - ordered)
        _, spares = self._spares([declared[key] for key in optional], separator)
        optional_last = [last[key] for key in optional if key in last]
        anywhere = [self._rules.add("spare", *optional_last)] if optional_last else []

        def next_of(choices: list[str]) -> str:
            if not choices:
                return EMPTY
            return self._rules.add("unfinished", *(join(spares, separator, choice) for choice in choices))

        rest = next_of(anywhere)
        for key in reversed(ordered):
            ends_here = [last[key]] if key in last else []
            goes_on = [f"{declared[key]} {rest}"] if rest else []
            rest = next_of(anywhere + ends_here + goes_on)
        return rest

    def _spares(self, untracked: list[str], separator: str) -> tuple[str, str]:
        """Rules for one untracked member, and for any number more. Both are EMPTY if there is none."""
        if not untracked:
            return EMPTY, EMPTY
        spare = self._rules.add("spare", *untracked)
        return spare, self._rules.add("spares", f"({separator} {spare})*")

    def _named(self, declared: Mapping[str, str], keys: list[str]) -> dict[str, str]:
        """A rule for each of these members, as many sets of keys will name it."""
        return {key: self._rules.add("member", declared[key]) for key in keys}

    def _rest(self, spares: str, choices: list[str]) -> str:
        """Any untracked members, and then one of the choices."""
        if choices == [EMPTY]:
            return spares
        rule = self._rules.add("keys", *choices)
        return self._rules.add("keys", f"{spares} {rule}") if spares else rule

    def _most_tracked(self, location: SchemaLocation) -> int:
        return min(limits.MAX_TRACKED, self._strict_keys) if location.strict else limits.MAX_TRACKED

    def _tracked(self, form: Object, keys: list[str], location: SchemaLocation) -> list[str]:
        most = self._most_tracked(location)
        if len(keys) <= most:
            return keys
        location.report("properties", f"past {most} keys an optional one may be repeated; the last value wins")
        return self.tracked_required([key for key in keys if key in form.required], location)

    def tracked_required(self, required: list[str], location: SchemaLocation) -> list[str]:
        """Those of an object's required keys that its rules can remember."""
        grant = location.tool, location.path, frozenset(required)
        if len(required) <= limits.MAX_TRACKED or location.strict or grant in self._granted:
            return required
        if len(required) > limits.MAX_REQUIRED or 2 ** len(required) > self._allowance:
            location.report(
                "required", f"of {len(required)} required keys, only the first {limits.FEW_REQUIRED} are tracked"
            )
            return required[: limits.FEW_REQUIRED]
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
    _report_untracked(form, location, all_tracked=all_tracked)
    if not all_tracked:
        return endings
    fitting = {seen for seen in endings if _go_together(form, seen)}
    if location.enforces_bounds:
        fitting = {seen for seen in fitting if _count_fits(form, len(seen))}
    return fitting or endings


def _report_untracked(form: Object, location: SchemaLocation, *, all_tracked: bool) -> None:
    """Report the keywords that need to know more of the keys seen than the rules remember."""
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


def _go_together(form: Object, seen: Seen) -> bool:
    satisfied = all(needed <= seen for key, needed in form.dependencies if key in seen)
    return satisfied and not any(clash <= seen for clash in form.clashes)


def _count_fits(form: Object, count: int) -> bool:
    """In an open object, other keys may make up the minimum."""
    too_few = form.closed and count < form.min_keys
    too_many = form.max_keys is not None and count > form.max_keys
    return not too_few and not too_many
