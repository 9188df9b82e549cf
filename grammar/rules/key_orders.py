"""Rules for an object's members in any order.

A grammar remembers only by being in another rule, so there is one rule for each set of keys seen. That is
exponential, and larger objects remember their required keys alone.
"""

from collections.abc import Mapping
from itertools import combinations

from hermes_xml.grammar.rules.lark_text import EMPTY, Rules, join
from hermes_xml.grammar.rules.strings import Report
from hermes_xml.grammar.schema.shapes import Note, Object

MAX_TRACKED = 6
MAX_REQUIRED = 10
_FEW_REQUIRED = 4
_ALLOWANCE = 40_000

Seen = frozenset[str]


class KeyOrders:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._allowance = _ALLOWANCE

    def members(
        self, form: Object, declared: Mapping[str, str], others: list[str], separator: str, counts: bool, report: Report
    ) -> list[str]:
        """The choices for all the members, with `separator` between them. EMPTY is one if there may be none."""
        tracked = self._tracked(form, list(declared), report)
        loose = [member for key, member in declared.items() if key not in tracked] + others
        complete = self._complete_sets(form, tracked, exact=len(tracked) == len(declared), counts=counts, report=report)
        spare = self._rules.add("spare", *loose) if loose else EMPTY
        spares = self._rules.add("spares", f"({separator} {spare})*") if loose else EMPTY
        after: dict[Seen, str] = {}

        def next_member(seen: Seen) -> list[str]:
            steps = ((key, seen | {key}) for key in tracked if key not in seen)
            return [join(declared[key], after[more]) for key, more in steps if more in after]

        for size in range(len(tracked), -1, -1):
            for seen in map(frozenset, combinations(tracked, size)):
                choices = [f"{separator} {choice}" for choice in next_member(seen)] + [EMPTY] * (seen in complete)
                if choices and (seen or loose):
                    rule = EMPTY if choices == [EMPTY] else self._rules.add("keys", *choices)
                    after[seen] = self._rules.add("keys", f"{spares} {rule}") if spares and rule else spares or rule
        nothing: Seen = frozenset()
        first = next_member(nothing) + [join(spare, after.get(nothing, EMPTY))] * bool(loose)
        needs_one = counts and form.min_keys > 0 and bool(first)
        return first + [EMPTY] * (nothing in complete and not needs_one)

    def unfinished(self, declared: Mapping[str, str], last: Mapping[str, str], separator: str) -> str:
        """A rule for some of the members and then one of `last`, each after `separator`."""
        if len(declared) > MAX_TRACKED:
            member, final = (self._rules.add("spare", *rules.values()) for rules in (declared, last))
            return self._rules.add("unfinished", f"({separator} {member})* {separator} {final}")
        after: dict[Seen, str] = {}
        for size in range(len(declared), -1, -1):
            for seen in map(frozenset, combinations(declared, size)):
                choices = [rule for key, rule in last.items() if key not in seen]
                choices += [f"{rule} {after[seen | {key}]}" for key, rule in declared.items() if seen | {key} in after]
                if choices:
                    after[seen] = self._rules.add("unfinished", *(f"{separator} {choice}" for choice in choices))
        return after[frozenset()]

    def _tracked(self, form: Object, keys: list[str], report: Report) -> list[str]:
        if len(keys) <= MAX_TRACKED:
            return keys
        report(Note("properties", f"past {MAX_TRACKED} keys an optional one may be repeated; the last value wins"))
        required = [key for key in keys if key in form.required]
        if len(required) > MAX_TRACKED:
            if len(required) > MAX_REQUIRED or 2 ** len(required) > self._allowance:
                report(
                    Note("required", f"of {len(required)} required keys, only the first {_FEW_REQUIRED} are tracked")
                )
                return required[:_FEW_REQUIRED]
            self._allowance -= 2 ** len(required)
        return required

    def _complete_sets(self, form: Object, tracked: list[str], exact: bool, counts: bool, report: Report) -> set[Seen]:
        """The sets of tracked keys at which the object may end."""
        required = form.required.intersection(tracked)
        optional = [key for key in tracked if key not in required]
        sets = {required.union(more) for size in range(len(optional) + 1) for more in combinations(optional, size)}
        countable = exact and form.closed
        for keyword, unenforced in (
            ("not", form.clashes and not exact),
            ("dependentRequired", form.dependencies and not exact),
            ("minProperties", counts and form.min_keys > 1 and not countable),
            ("maxProperties", counts and form.max_keys is not None and not countable),
        ):
            if unenforced:
                report(Note(keyword, "the object has more keys than are tracked"))
        if not exact:
            return sets

        def allows(seen: Seen) -> bool:
            too_many = form.max_keys is not None and len(seen) > form.max_keys
            if counts and (too_many or (countable and len(seen) < form.min_keys)):
                return False
            satisfied = all(needed <= seen for key, needed in form.dependencies if key in seen)
            return satisfied and not any(clash <= seen for clash in form.clashes)

        return set(filter(allows, sets)) or sets
